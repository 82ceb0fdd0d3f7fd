"""The short form of an archive that has no large array: its JSON alone, compressed against phrases that are known.

A single decision is mostly the names of classes and fields, so this takes a third of the bytes that a zip file would.
"""

import zlib

MARK = b"\x01"
"""The first byte. That of a zip file is "P"."""

# The dictionary for the compression. It is part of the format, so it must never change.
_PHRASES = (
    b'{"class":"Observed","dict":{"rows":{"cells":["],"type":"|O","shape":[1]},"status":{"cells":[1],"type":"|i1",'
    b'"shape":[1]},"profit":{"class":"Stepped","dict":{"weights":{"class":"ReportsReceived","dict":{"until":'
    b'{"class":"Style","dict":{"convention":null,"unit":"","separator":"","codes":false}},'
    b'{"class":"Offers","dict":{"column":"date","empty","exploration","caution","budget","incumbent","recorded",'
    b'{"class":"Decided","dict":{"arrivals":{"class":"Arrivals","dict":{"cases":{"class":"Cases","dict":{"numbers":'
    b'"texts":"keys":"gain":"loss":"threshold":"exposure":"at":"habits":"decisions":{"class":"Decisions","dict":{"ids":'
    b'"accept":{"cells":[true],"type":"|b1","shape":[1]},"p_good":"explored":"settled_by":"p_accept":"referred":'
    b'"expected_profit":"amount":"memory":null,"purse":{"list":[{"cells":[false],"type":"|b1","shape":[1]}'
    b'{"kind":"onesided ledger entry","version":3,"value":[{"class":"Waited","dict":{"until":2}},{"class":"Brief",'
    b'"dict":{"schema":{"class":"Schema","dict":{"names":[],"kinds":["number","number","number","number","text",'
    b'"text","text"],"from_array":false,"coded":[],"exact":[]}},"kept":{"dict":{}},"stakes":{"cells":[1.0],'
    b'"type":"<f8","shape":[4,1]},"formats":{"class":"Habits","dict":{"styles":{"dict":{}},"spellings":{"dict":{}}}},'
    b'"maturity":null,"offers":null,"account":{"class":"Purse","dict":{"lost":0.0,"reserved":0.0,"held":0,'
    b'"since":{"float":"nan"},"worst":0.0,"pace":null,"reserve_factor":1.0}},"skipped":null}}]}'
)


def packed(index: str, comment: bytes) -> bytes:
    """The mark, zlib's stream with its checksum, and the comment."""
    compressor = zlib.compressobj(zdict=_PHRASES)
    return MARK + compressor.compress(index.encode()) + compressor.flush() + comment


def index_in(data: bytes) -> bytes:
    decompressor = zlib.decompressobj(zdict=_PHRASES)
    index = decompressor.decompress(data.removeprefix(MARK))
    if not decompressor.eof:
        raise EOFError("it is cut short")
    return index

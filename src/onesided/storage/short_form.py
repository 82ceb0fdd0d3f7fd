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
    b'{"kind":"onesided ledger entry","version":3,"value":[{"class":"Waited","dict":{"until":2}},{"class":"Decided",'
    b'"dict":{"arrivals":{"class":"Arrivals","dict":{"cases":{"class":"Cases","dict":{"schema":{"class":"Schema",'
    b'"dict":{"names":[""],"kinds":["number","number","number","number","text","text","text"],"from_array":false,'
    b'"coded":[],"exact":[]}},"numbers":{"cells":[],"type":"<f8","shape":[1,1]},"texts":{"cells":[""],"type":"|O",'
    b'"shape":[1,1]}}},"keys":{"cells":[""],"type":"|O","shape":[1]},"gain":{"cells":[1.0],"type":"<f8","shape":[1]},'
    b'"loss":{"cells":[1.0],"type":"<f8","shape":[1]},"threshold":{"cells":[0.0],"type":"<f8","shape":[1]},'
    b'"exposure":{"cells":[1.0],"type":"<f8","shape":[1]},"at":{"cells":[2],"type":"<f8","shape":[1]},"habits":'
    b'{"class":"Habits","dict":{"styles":{"dict":{}},"spellings":{"dict":{}}}},"maturity":null,"offers":null}},'
    b'"decisions":{"class":"Decisions","dict":{"ids":{"cells":[""],"type":"|O","shape":[1]},"accept":{"cells":[true],'
    b'"type":"|b1","shape":[1]},"p_good":{"cells":[0.9],"type":"<f8","shape":[1]},"explored":{"cells":[false],'
    b'"type":"|b1","shape":[1]},"settled_by":{"cells":["model"],"type":"|O","shape":[1]},"p_accept":{"cells":[1.0],'
    b'"type":"<f8","shape":[1]},"version":{"cells":[1],"type":"<i8","shape":[1]},"referred":{"cells":[false],'
    b'"type":"|b1","shape":[1]},"expected_profit":{"cells":[0.0],"type":"<f8","shape":[1]},"amount":{"cells":'
    b'[{"float":"nan"}],"type":"<f8","shape":[1]}}},"memory":null,"purse":{"class":"Purse","dict":{"lost":0.0,'
    b'"reserved":0.0,"held":0,"since":{"float":"nan"},"worst":0.0,"pace":null,"reserve_factor":1.0}},"skipped":null}}]}'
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

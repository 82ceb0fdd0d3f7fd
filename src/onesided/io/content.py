"""Reading of a file's bytes, and decoding them to text."""

import codecs
import gzip
import sys
import zipfile
from pathlib import Path

import chardet

from onesided.io import limits
from onesided.utils.errors import InputError, listed

STANDARD_INPUT = "-"
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]


def unpacked(path: str) -> bytes:
    """Read a file or standard input. For a name that ends in .gz or .zip, read the one file inside."""
    suffix = Path(path).suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not (m.is_dir() or Path(m.filename).name.startswith("."))]
            if len(members) != 1:
                raise InputError(f"It must hold one file, but holds {listed(m.filename for m in members) or 'none'}.")
            limits.check_size(members[0].file_size)
            return archive.read(members[0])
    if suffix == ".gz":
        with gzip.open(path) as stream:
            limits.check_size(stream.seek(limits.BYTES + 1))  # Measures it without holding it.
            stream.rewind()
            return stream.read()
    if Path(path).is_file():
        limits.check_size(Path(path).stat().st_size)
        return Path(path).read_bytes()
    content = bytearray()
    with sys.stdin.buffer if path == STANDARD_INPUT else Path(path).open("rb") as pipe:
        while chunk := pipe.read(2**24):
            limits.check_size(len(content) + len(chunk))
            content += chunk
    return bytes(content)


def decoded(content: bytes, encoding: str | None) -> tuple[str, str]:
    """Decode `content`, and return the text with its encoding, which is detected unless given."""
    encoding = encoding or chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content))["encoding"]
    if not encoding:
        raise InputError("It is not text, a workbook or Parquet. If it is text, name its encoding with --encoding.")
    try:
        return content.decode(encoding).removeprefix("\ufeff"), codecs.lookup(encoding).name
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try one such as cp1250 or shift_jis.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line} is not valid {encoding}. Name the file's encoding with --encoding.") from None

"""Detection of a file's format, and translation of its reader's exceptions into `InputError`."""

import lzma
import zipfile
import zlib

import fastexcel
import polars as pl

from onesided.io import limits
from onesided.io.cells import Cells
from onesided.io.content import decoded, unpacked
from onesided.io.delimited import read_delimited
from onesided.io.parsing.labels import refuse_repeats
from onesided.io.records import LIKE_JSON, read_records
from onesided.io.workbooks import read_workbook
from onesided.options.groups import ReadOptions
from onesided.utils.errors import InputError

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGED = (
    EOFError,
    RuntimeError,  # A zip file with a password, or packed by an unknown method.
    ValueError,
    fastexcel.FastExcelError,
    lzma.LZMAError,
    pl.exceptions.PanicException,
    pl.exceptions.PolarsError,
    zipfile.BadZipFile,
    zlib.error,
)


def cells_in(path: str, options: ReadOptions) -> Cells:
    """Read the cells of the file at `path`. Errors do not name the file."""
    try:
        return _cells(unpacked(path), path, options)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror or error}.") from error
    except _DAMAGED as error:
        raise InputError(f"It is damaged or cut short ({str(error).partition(chr(10))[0]}).") from error


def _cells(content: bytes, path: str, options: ReadOptions) -> Cells:
    if not content:
        raise InputError("The file is empty.")
    if content.startswith(_WORKBOOK_MARKS):
        return read_workbook(content, options)
    if options.sheet is not None:
        raise InputError("It is not a workbook, so leave out --sheet.")
    if content.startswith(b"PAR1"):
        parquet = pl.scan_parquet(content)
        limits.check_shape(parquet.select(pl.len()).collect().item(), len(names := parquet.collect_schema().names()))
        refuse_repeats(names)
        return Cells(parquet.collect(), facts={"format": "Parquet"})
    text, encoding = decoded(content, options.encoding)
    suffix = path.lower().removesuffix(".gz").rpartition(".")[2]
    if LIKE_JSON.match(text) or suffix in ("json", "jsonl", "ndjson"):
        cells = read_records(text, one_a_line=suffix in ("jsonl", "ndjson"))
    else:
        cells = read_delimited(content if text.isascii() and len(text) == len(content) else text.encode(), options)
    cells.facts["encoding"] = encoding
    if not options.encoding and encoding not in ("ascii", "utf-8", "utf-8-sig"):
        cells.notices.append(f"It is not UTF-8, so it is read as {encoding}. If letters look wrong, pass --encoding.")
    return cells

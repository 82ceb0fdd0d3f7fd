"""Files and frames become one typed table."""

import csv
import gzip
import io
import os
import zlib
from pathlib import Path
from typing import Any

import polars as pl

from onesided._base.errors import InputError
from onesided.tables import spelling
from onesided.tables.columns import as_series
from onesided.tables.intake import named_columns, refuse_repeats

_SEPARATORS = ",;\t"


def read_table(source: Any) -> pl.DataFrame:
    """Read a CSV file (also gzipped), a Parquet file, or a frame, and type its columns.

    Cells are read as text and then typed by what the whole column holds, so `000417` stays an id and a
    category named `NA` stays a category.

    >>> read_table([{"id": "007", "amount": "1200"}]).rows()
    [('007', 1200)]
    """
    cells = _read_file(Path(source)) if isinstance(source, str | os.PathLike) else source
    # A frame's columns are typed already. One of lists may stay, since nothing needs to use it.
    columns = [c if isinstance(c, pl.Series) else as_series(name, c) for name, c in named_columns(cells).items()]
    return pl.DataFrame([spelling.typed(c) if c.dtype == pl.String else c for c in columns])


def _read_file(path: Path) -> pl.DataFrame:
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".gz":
            content = gzip.decompress(content)
        if content.startswith(b"PAR1"):
            return pl.read_parquet(content)
        return _read_delimited(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is neither Parquet nor text in UTF-8. Save it as CSV in UTF-8.") from error
    except (InputError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from error


def _read_delimited(text: str) -> pl.DataFrame:
    """Every cell as text."""
    if not text.strip():
        raise InputError("The file is empty.")
    first_line = text.lstrip().partition("\n")[0].splitlines()[:1]
    separator = max(_SEPARATORS, key=lambda s: len(next(csv.reader(first_line, delimiter=s))))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    filled = (row for row in reader if "".join(row).strip())
    header = [name.strip() for name in next(filled, [])]
    refuse_repeats(header)
    rows = []
    for row in filled:
        if len(row) != len(header):
            raise InputError(f"Line {reader.line_num} has {len(row)} cells, but the header has {len(header)}.")
        rows.append(row)
    return pl.DataFrame(rows, schema=dict.fromkeys(header, pl.String), orient="row")

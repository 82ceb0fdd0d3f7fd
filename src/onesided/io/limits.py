"""How large a file may be. docs/tables.md states these."""

from onesided.utils.errors import InputError

BYTES = 2**31
COLUMNS = 10_000
CELLS = 300_000_000
SHEET_CELLS = 100_000_000
SPARSE_CELLS = 250_000
CELL_BYTES = 1_000_000
NESTING = 32


def check_size(size: int) -> None:
    if size > BYTES:
        raise InputError(f"It holds more than the limit of {BYTES / 2**30:g} GiB. Split it, or pass a frame.")


def check_shape(rows: int, columns: int, cells: int = CELLS) -> None:
    if columns > COLUMNS:
        raise InputError(f"It has {columns:,} columns, and the limit is {COLUMNS:,}.")
    if rows * columns > cells:
        raise InputError(f"It spans {rows:,} rows by {columns:,} columns, and the limit is {cells:,} cells.")


def check_cell(length: int, place: str) -> None:
    if length > CELL_BYTES:
        raise InputError(f"A cell in {place} is {length:,} bytes long, and the limit is {CELL_BYTES:,}.")

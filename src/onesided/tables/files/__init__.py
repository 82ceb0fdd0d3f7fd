"""Files become typed tables. Cells are read as text and typed here, since libraries' own guesses misread silently."""

from onesided.tables.files.reading import Table, read, read_table

__all__ = ["Table", "read", "read_table"]

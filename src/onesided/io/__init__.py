"""Files become typed tables. Cells are read as text and typed here, since libraries' own guesses misread silently."""

from onesided.io.reading import Table as Table, read as read, read_table as read_table

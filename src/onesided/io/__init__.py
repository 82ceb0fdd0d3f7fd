"""Reading of files into typed tables. Cells are read as text and typed here, as libraries misread them silently."""

from onesided.io.reading import Table as Table, read as read, read_table as read_table

"""Rules and amounts: a small part of Python's expressions, over one case's columns.

A formula is parsed and never executed, so it can read nothing but its own row. `parsing` turns its text into a tree of
`nodes`, and `kinds` settles how each cell and each text in that tree is read. `evaluating` and the exports both work
from that typed tree.
"""

from onesided.data.formulas.formula import Formula, abridged, as_written, conditions, parse

__all__ = ["Formula", "abridged", "as_written", "conditions", "parse"]

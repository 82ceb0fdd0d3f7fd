"""What text in a cell means: a number, a date, a truth value, a label or nothing.

Files, frames and dicts all go through this package, so they agree on every spelling.
"""

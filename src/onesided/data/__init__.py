"""Typed cases, the conversion of users' data into them, and formulas over their columns."""

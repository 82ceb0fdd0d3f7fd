"""Typed cases, the one path by which users' data becomes those, and formulas over them."""

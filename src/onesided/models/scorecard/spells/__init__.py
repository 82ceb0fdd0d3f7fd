"""Spells: stretches of time in which one segment does better or worse than it usually does.

This is how a scorecard follows an attack on a merchant, a slump in a trade, and their ends, with or without dates.
docs/method.md has the method.
"""

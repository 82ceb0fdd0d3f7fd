"""Ids, pending cases, labels, validation and saving, for every policy.

Each verb plans, then applies. Planning checks the input, reads the state, changes nothing, and returns
events. `State.apply` is the only way in which state changes, and it cannot fail.
"""

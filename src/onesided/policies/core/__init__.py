"""Ids, pending cases, labels, validation and saving, for every policy.

A verb first does everything that can go wrong, on a state that it only reads, and describes the result as
events. `State.apply` is the only way in which state changes, and it cannot fail.
"""

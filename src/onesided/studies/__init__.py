"""Whole experiments, and their results."""

"""Doctests import every module of the source, but one of them needs PyTorch, which is optional."""

from importlib.util import find_spec

collect_ignore = [] if find_spec("torch") else ["src/onesided/models/debiased.py"]

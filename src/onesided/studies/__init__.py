"""Replays of a table through policies: backtests, sweeps and the demo."""

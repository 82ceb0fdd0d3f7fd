"""A fitted scorecard: its features, its trees, its scores, and a drift detector for segments that shift."""

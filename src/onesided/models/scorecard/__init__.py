"""A fitted scorecard: its features, its trees, its scores, and the spells in which a segment departs from them."""

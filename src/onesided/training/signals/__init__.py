"""Early signals on open cases: their log, and what they say. docs/pilots.md has the method."""

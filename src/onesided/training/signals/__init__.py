"""Early signals on open cases, turned into likelihood ratios for ending bad. docs/pilots.md has the method."""

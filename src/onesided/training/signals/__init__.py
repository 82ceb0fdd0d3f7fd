"""Early signals on open cases, turned into likelihood ratios for ending bad. docs/method.md has the method."""

"""Pure functions over books and tables."""

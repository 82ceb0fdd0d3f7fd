"""A file per version. One that has been released never changes."""

"""A labelled table is streamed through a policy, which yields a book: a frame with a row per case."""

"""A table of past cases with their outcomes: read, and searched for whatever would mislead a model."""

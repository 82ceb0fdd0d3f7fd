"""Reading a table of past cases with their outcomes, and checking it for whatever would mislead a model."""

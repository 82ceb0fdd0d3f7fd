"""A model version with its rules as one SQL query, for decision engines that run no Python."""

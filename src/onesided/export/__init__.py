"""A model version and its rules, written for systems that do not run this library."""

"""A points scorecard as a PMML 4.4 document."""

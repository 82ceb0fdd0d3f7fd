"""Files and frames become typed columns; formulas are evaluated on those."""

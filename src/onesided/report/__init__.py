"""Figures as sentences, tables, charts and HTML pages."""

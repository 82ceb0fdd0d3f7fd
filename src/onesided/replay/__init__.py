"""Streams a labelled table through a policy. The record of a run, case by case, is called its book."""

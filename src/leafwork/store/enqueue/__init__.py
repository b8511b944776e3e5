"""Inserting jobs and trees, from Python and from SQL."""

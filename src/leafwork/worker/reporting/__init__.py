"""Telling the database what became of each attempt."""

"""Resumable jobs, which wait for events between their steps. SQL only."""

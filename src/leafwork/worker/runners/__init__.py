"""Runners: for each sort of task, how its jobs are loaded, called and reported."""

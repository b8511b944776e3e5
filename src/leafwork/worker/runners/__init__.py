"""Runners: for each sort of task, how its jobs are loaded, called and reported.

Those of resumable jobs are in `builtins/`, which plugs them in.
"""

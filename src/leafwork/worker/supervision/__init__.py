"""Starting, watching and replacing worker processes.

The supervisor does most of this. A worker process itself starts one for jobs that are suspected of a crash.
"""

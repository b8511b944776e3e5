"""Keeping one job's trouble from the others.

Inside each worker, `monitor.py` watches the handlers from a thread. `leafwork worker` adds a supervisor,
which starts, replaces and kills worker processes. The two talk through shared memory (`watchdog.py`).
"""

"""Isolated tasks beside the misbehaving ones, for real worker processes to serve as `isolated_tasks:app`."""

import misbehaving_tasks as shared

app = shared.app

until_told = app.task("alone_until_told", isolated=True)(shared.until_told.function)
sleep_through = app.task("alone_sleep_through", isolated=True, max_attempts=1)(shared.sleep_through.function)
crash = app.task("alone_crash", isolated=True)(shared.crash.function)
pid = app.task("alone_pid", isolated=True)(shared.pid.function)

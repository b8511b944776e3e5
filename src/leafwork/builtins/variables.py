"""A built-in task asks for the variables that it reads, so that a large one beside them costs it nothing."""

from collections.abc import Collection

import msgspec

from leafwork.jobs.context import current
from leafwork.store.operation import Plan
from leafwork.store.workers import claims


def task_variables(names: Collection[str] | None) -> Plan[dict[str, msgspec.Raw]]:
    """Those of the names that the running job's element sees, or with None all that it sees."""
    found = yield claims.load_args(current().id, None if names is None else list(names))
    return msgspec.json.decode(found, type=dict[str, msgspec.Raw])

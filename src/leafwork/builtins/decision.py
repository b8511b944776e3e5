"""Business rule tasks that call a DMN decision."""

from typing import Any

from leafwork import feel
from leafwork.builtins.variables import task_variables
from leafwork.dmn import DmnError
from leafwork.errors import Permanent
from leafwork.jobs.context import current
from leafwork.processes import library
from leafwork.store.operation import Plan


def decide() -> Plan[Any]:
    headers = current().headers
    which = int(headers["decisionKey"]) if "decisionKey" in headers else headers["decisionId"]
    definition = yield from library.find("decision", which, version_tag=headers.get("versionTag"))
    model = yield from library.decisions(definition)
    variables = yield from task_variables(model.names(definition.id))
    try:
        values = {name: feel.from_json(bytes(value)) for name, value in variables.items()}
        return feel.to_plain(model.evaluate(definition.id, values))
    except (DmnError, feel.FeelError) as error:
        raise Permanent(str(error)) from None

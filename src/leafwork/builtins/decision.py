"""Business rule tasks that call a DMN decision."""

from typing import Any

import msgspec

from leafwork import feel
from leafwork.dmn import DmnError
from leafwork.errors import Permanent
from leafwork.jobs.context import current
from leafwork.processes import library
from leafwork.store.operation import Plan


def decide(variables: dict[str, msgspec.Raw]) -> Plan[Any]:
    values = {name: feel.from_json(bytes(value)) for name, value in variables.items()}
    try:
        return feel.to_plain((yield from library.evaluate(int(current().headers["decisionKey"]), values)))
    except (DmnError, feel.FeelError) as error:
        raise Permanent(str(error)) from None

"""Python values as a model's variables. Unlike in a job's arguments, a Decimal is written as a number."""

from collections.abc import Mapping
from typing import Any

import msgspec

from leafwork.errors import BpmnError, ConfigurationError, InvalidValue
from leafwork.jobs.codec import Codec
from leafwork.jobs.names import checked_name
from leafwork.jobs.raw_json import check_document

# A job throws a BPMN error by completing with this as the only field of its result.
THROWN = "leafwork:error"

_CHECK = Codec(Any, "the variables")


def _to_plain(value: Any) -> Any:
    return value.model_dump(by_alias=True) if hasattr(value, "model_dump") else "".join(str(value))


_with_numbers = msgspec.json.Encoder(decimal_format="number", enc_hook=_to_plain).encode


def encode_variables(variables: Mapping[str, object] | None) -> bytes:
    if variables is None:
        return b"{}"
    if not isinstance(variables, Mapping):
        raise InvalidValue(f"variables must be a dict of names to values, not {variables!r:.80}.")
    try:
        values = {checked_name(name, "a variable's name"): value for name, value in variables.items()}
    except ConfigurationError as error:
        raise InvalidValue(str(error)) from None
    _CHECK.encode(values)
    return checked_json(values)


def checked_json(value: object) -> bytes:
    """For a value that a Codec has accepted, which leaves only its Decimals to be refused."""
    try:
        data = _with_numbers(value)
    except ValueError:
        raise InvalidValue("the variables: JSON has no Decimal that is not finite") from None
    check_document(data, "the variables")
    return data


def thrown_result(error: BpmnError) -> bytes:
    """The result with which a job throws an error."""
    variables = msgspec.Raw(encode_variables(error.variables))
    return _with_numbers({THROWN: {"code": error.code, "message": error.message, "variables": variables}})

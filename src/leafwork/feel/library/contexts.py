"""Contexts. None of these changes the one that it is given."""

from typing import TypeAlias

from leafwork.feel.library.signatures import Topic
from leafwork.feel.values import Value

Context: TypeAlias = dict[str, Value]

topic = Topic()
# Where Camunda overwrites a value, the DMN standard gives null. These are the standard's forms.
standard = Topic()


@topic("get value")
def get_value(m: Context, key: str) -> Value:
    return m.get(key)


@topic("get value")
def get_value_of_context(context: Context, key: str) -> Value:
    """Camunda names the first parameter differently."""
    return context.get(key)


@topic("get value")
def get_nested_value(context: Context, keys: list[str]) -> Value:
    value: Value = context if keys else None
    for key in keys:
        value = value.get(key) if type(value) is dict else None
    return value


@topic("get entries")
def get_entries(m: Context) -> list[Context]:
    return [{"key": key, "value": value} for key, value in m.items()]


@topic("get entries")
def get_entries_of_context(context: Context) -> list[Context]:
    return get_entries(context)


@topic("context")
def from_entries(entries: list[Context]) -> Context | None:
    if not all(type(entry.get("key")) is str and "value" in entry for entry in entries):
        return None
    return {entry["key"]: entry["value"] for entry in entries}


@standard("context")
def from_distinct_entries(entries: list[Context]) -> Context | None:
    context = from_entries(entries)
    return context if len(context or ()) == len(entries) else None


@standard("context put")
@topic("context put", "put")
def put(context: Context, key: str, value: Value) -> Context:
    return {**context, key: value}


@topic("context put")
def put_nested(context: Context, keys: list[str], value: Value) -> Context:
    key, *rest = keys
    inner = context[key] if type(context.get(key)) is dict else {}
    return put(context, key, put_nested(inner, rest, value) if rest else value)


@standard("context put")
def put_in_contexts(context: Context, keys: list[str], value: Value) -> Context | None:
    inner: Value = context
    for key in keys[:-1]:
        if (inner := inner.get(key)) is None:
            break
        if type(inner) is not dict:
            return None
    return put_nested(context, keys, value)


@topic("context merge", "put all", spread=True)
def merge(contexts: list[Context]) -> Context:
    return {key: value for context in contexts for key, value in context.items()}

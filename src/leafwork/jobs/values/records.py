"""Converters of classes with named fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import UNSET

from leafwork.jobs.values.base import Converter, convert_at, encode
from leafwork.jobs.values.classes import attributes_of, without_caches
from leafwork.jobs.values.comparison import PLAIN_TYPES, check_same, is_same
from leafwork.jobs.values.containers import items_of
from leafwork.jobs.values.refusal import Refusal, key_step, mismatch, refusal_of
from leafwork.jobs.values.source import applied, compiled, ref, shortened, type_is


@dataclass
class Field:
    name: str
    key: str  # in JSON
    converter: Converter
    is_required: bool
    default: Callable[[Any], Any] | None = None  # takes the unfinished instance
    is_init: bool = True


class Record(Converter):
    """Reads a struct that has the same fields, since only a struct can have msgspec refuse unknown ones."""

    kinds = frozenset({"object"})

    def __init__(self, cls: type, fields: Sequence[Field], ignores_unknown: bool, **layout: Any) -> None:
        self.cls, self.fields = cls, fields
        self.name, self.classes = cls.__name__, (cls,)
        self.keys = frozenset(field.key for field in fields)
        self.wire = msgspec.defstruct(
            cls.__name__,
            [
                (f"f{n}", field.converter.wire, msgspec.NODEFAULT if field.is_required else UNSET)
                for n, field in enumerate(fields)
            ],
            rename={f"f{n}": field.key for n, field in enumerate(fields)},
            kw_only=True,
            gc=False,
            forbid_unknown_fields=not ignores_unknown,
            **layout,
        )
        if layout.get("array_like"):
            self.kinds, self.keys = frozenset({"array"}), None
        self.build = compiled(*self._reading_lines())

    def _reading_lines(self) -> list[str]:
        """The body of `build`. By default it makes a dict, which lacks the fields that the JSON lacks."""
        return [*self._lines_for_dict(), "return made"]

    def _lines_for_dict(self) -> list[str]:
        lines = ["made = {}"]
        for n, field in enumerate(self.fields):
            lines += self._lines_for_field(n, f"made[{ref(field.name)}] = %s")
        return lines

    def _lines_for_field(self, n: int, store: str) -> list[str]:
        field, parsed = self.fields[n], f"value.f{n}"
        lines = [store % parsed]
        if build := field.converter.build:
            lines = [
                f"try: {store % f'{ref(build)}({parsed})'}",
                f"except {ref(Refusal)} as refusal: refusal.at({ref(key_step(field.key))}); raise",
            ]
        if field.is_required:
            return lines
        lines = [f"if {parsed} is not {ref(UNSET)}:", *(f"    {line}" for line in lines)]
        return [*lines, f"else: {store % f'{ref(field.default)}(made)'}"] if field.default else lines

    def _guard_of_fields(self, *conditions: str, may_be_unset: bool = False) -> str | None:
        guards = [type_is(self.cls), *conditions]
        for field in self.fields:
            if not (guard := field.converter.guard):
                return None
            if may_be_unset and not field.is_required and not field.default:
                guard = f"{guard} or $ is {ref(UNSET)}"
            guards.append(applied(guard, f"$.{field.name}"))
        return shortened(" and ".join(guards))

    def _check_class(self, value: Any) -> None:
        if type(value) is not self.cls:
            name = type(value).__name__
            way_out = f"A subclass would arrive as `{self.name}`, so annotate it as `{self.name} | {name}`."
            raise mismatch(self.name, value, way_out if isinstance(value, self.cls) else "")

    def _dump_fields(self, values: Mapping[str, Any]) -> dict[str, Any]:
        written = {}
        for field in self.fields:
            if (item := values.get(field.name, UNSET)) is not UNSET:
                written[field.key] = convert_at(key_step(field.name), field.converter.write, item)
            elif field.is_required:
                raise Refusal(f"Object missing required field `{field.name}`")
        return written


def _calling(hook: str) -> list[str]:
    """Lines that run code of the user's class."""
    return [f"try: {hook}", f"except Exception as error: raise {ref(refusal_of)}(error) from error"]


class Instance(Record):
    """A dataclass or an attrs class.

    `__init__` is passed over, since what is stored is its outcome. The `hooks`, such as `__post_init__`, do
    run: they may check the fields, and set attributes that are not stored.
    """

    def __init__(
        self, cls: type, fields: Sequence[Field], ignores_unknown: bool, hooks: Sequence[Callable[[Any], Any]]
    ) -> None:
        self._hooks = hooks
        super().__init__(cls, fields, ignores_unknown)
        self._names = {field.name for field in fields}
        slots = {name for base in cls.__mro__ for name in vars(base).get("__slots__", ())} - {"__weakref__"}
        # msgspec leaves out an attrs field whose name is private.
        is_whole = all(field.is_init and not field.name.startswith("_") for field in fields)
        if is_whole and slots <= self._names:
            has_only_fields = (
                f"len($.__dict__) == {len(self._names - slots)}" if cls.__dictoffset__ else "True"
            )
            self.guard = self._guard_of_fields(has_only_fields)
            if self.guard and hooks:
                self.guard += f" and {ref(self._hooks_change_nothing(has_only_fields))}($)"

    def _hooks_change_nothing(self, has_only_fields: str) -> Callable[[Any], Any]:
        lines = [
            f"try: made = {ref(self.build)}({ref(self.parse)}({ref(encode)}(value)))",
            "except Exception: return False",
        ]
        for field in self.fields:
            lines += [
                f"a, b = value.{field.name}, made.{field.name}",
                f"is_plainly_same = type(a) is type(b) in {ref(PLAIN_TYPES)} and a == b and a",
                f"if not (a is b or is_plainly_same or {ref(is_same)}(a, b)): return False",
            ]
        return compiled(*lines, f"return {applied(has_only_fields, 'made')}")

    def _reading_lines(self) -> list[str]:
        def store(field: Field) -> str:
            if self.cls.__setattr__ is object.__setattr__:  # type: ignore[comparison-overlap]
                return f"made.{field.name} = %s"
            return f"{ref(object.__setattr__)}(made, {ref(field.name)}, %s)"

        lines = [f"made = {ref(self.cls.__new__)}({ref(self.cls)})"]
        for n, field in enumerate(self.fields):
            lines += self._lines_for_field(n, store(field))
        for hook in self._hooks:
            lines += _calling(f"{ref(hook)}(made)")
        for n, field in enumerate(self.fields):
            if self._hooks and not field.is_init:  # a hook may have given it a new id or time
                restore = [line for line in self._lines_for_field(n, store(field)) if line[:5] != "else:"]
                lines += restore
        return [*lines, "return made"]

    def dump(self, value: Any) -> Any:
        self._check_class(value)
        written = self._dump_fields({name: getattr(value, name, UNSET) for name in self._names})
        others = {name: item for name, item in attributes_of(value).items() if name not in self._names}
        if self._hooks or len(written) < len(self.fields) or without_caches(self.cls, others):
            check_same(value, self.read_back(written), converts_enums=True)
        return written


class Struct(Record):
    """A msgspec struct. A field has a `default` unless that is UNSET."""

    def __init__(self, cls: type[msgspec.Struct], fields: Sequence[Field], ignores_unknown: bool) -> None:
        self._config = config = cls.__struct_config__
        layout = {"tag": config.tag, "tag_field": config.tag_field, "array_like": config.array_like}
        super().__init__(cls, fields, ignores_unknown, **layout)
        if self.keys is not None and config.tag_field:
            self.keys |= {config.tag_field}
        self._is_plain = not hasattr(cls, "__post_init__") and not config.dict
        if self._is_plain:
            self.guard = self._guard_of_fields(may_be_unset=not config.array_like)

    def _reading_lines(self) -> list[str]:
        if all(field.is_required and not field.converter.build for field in self.fields):
            arguments = ", ".join(f"{field.name}=value.f{n}" for n, field in enumerate(self.fields))
            return _calling(f"return {ref(self.cls)}({arguments})")
        return [*self._lines_for_dict(), *_calling(f"return {ref(self.cls)}(**made)")]

    def dump(self, value: Any) -> Any:
        self._check_class(value)
        written: Any = self._dump_fields(msgspec.structs.asdict(value))
        is_complete = len(written) == len(self.fields)
        if self._config.tag_field:
            written = {self._config.tag_field: self._config.tag, **written}
        if self._config.array_like:
            written = list(written.values())
        if not (self._is_plain and is_complete):
            check_same(value, self.read_back(written), converts_enums=True)
        return written


class NamedTuple(Record):
    def __init__(self, cls: type, fields: Sequence[Field], ignores_unknown: bool) -> None:
        super().__init__(cls, fields, ignores_unknown, array_like=True)
        self._is_plain = cls.__bases__[0] is tuple  # and not a subclass, which may add code and attributes
        if self._is_plain:
            self.guard = self._guard_of_fields()

    def _reading_lines(self) -> list[str]:
        return [*self._lines_for_dict(), *_calling(f"return {ref(self.cls)}(**made)")]

    def dump(self, value: Any) -> Any:
        if type(value) is not tuple or len(value) != len(self.fields):
            self._check_class(value)
        items = {field.name: item for field, item in zip(self.fields, value, strict=True)}
        written = list(self._dump_fields(items).values())
        if not self._is_plain:
            arrived = self.read_back(written)
            check_same((value, attributes_of(value)), (arrived, attributes_of(arrived)), converts_enums=True)
        return written


class TypedDict(Record):
    def __init__(self, cls: type, fields: Sequence[Field], ignores_unknown: bool) -> None:
        super().__init__(cls, fields, ignores_unknown)
        self.classes, self._names = (dict,), frozenset(field.name for field in fields)
        guards = [type_is(dict), f"$.keys() <= {ref(self._names)}"]
        for field in fields:
            key = ref(field.name)
            present = f"{key} in $ and" if field.is_required else f"{key} not in $ or"
            guards.append(f"({present} {applied(field.converter.guard or 'False', f'$[{key}]')})")
        self.guard = shortened(" and ".join(guards))

    def holds(self, value: Any) -> bool:
        return isinstance(value, dict) and all(
            field.converter.holds(value[field.name]) if field.name in value else not field.is_required
            for field in self.fields
        )

    def dump(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise mismatch(self.name, value)
        items = dict(items_of(value))
        for key in items.keys() - self._names:
            raise Refusal(f"`{self.name}` has no field {key!r:.80}", "Add the field, or leave it out.")
        return self._dump_fields(items)


class Arguments(Record):
    """A handler's arguments. They are given in a struct, and are read as a dict to call it with."""

    def __init__(self, cls: type[msgspec.Struct], fields: Sequence[Field], ignores_unknown: bool) -> None:
        super().__init__(cls, fields, ignores_unknown)
        self.guard = self._guard_of_fields(may_be_unset=True)

    def _reading_lines(self) -> list[str]:
        if all(field.is_required and not field.converter.build for field in self.fields):
            items = (f"{ref(field.name)}: value.f{n}" for n, field in enumerate(self.fields))
            return [f"return {{{', '.join(items)}}}"]
        return super()._reading_lines()

    def dump(self, value: Any) -> Any:
        return self._dump_fields(msgspec.structs.asdict(value))

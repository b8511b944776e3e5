"""Relations between points and ranges, such as `before` and `overlaps`, and parsing a range from text."""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from leafwork.feel.comparison import at_most, less
from leafwork.feel.errors import FeelSyntaxError
from leafwork.feel.iso8601 import parse_temporal
from leafwork.feel.library import temporal
from leafwork.feel.library.signatures import Topic
from leafwork.feel.parser import Syntax, parse
from leafwork.feel.values import Range, Value

topic = Topic()


class Span(NamedTuple):
    """A range in a form that compares easily.

    Each end is its rank among the endpoints being compared, and an offset: 0 for a closed end, and 1 or -1
    for an open one, which therefore sorts just inside a closed end at the same point.
    """

    start: tuple[int, int]
    end: tuple[int, int]


def _spans(*operands: Value) -> list[Span]:
    ranges = [operand if type(operand) is Range else Range(operand, operand) for operand in operands]
    points = [point for span in ranges for point in (span.start, span.end) if point is not None]

    def rank(point: Value, span: Range, unbounded: int) -> int:
        if point is None and span.operator:
            return unbounded
        below = [less(other, point) for other in points]
        if point is None or None in below:
            raise ValueError("these have no order")
        return below.count(True)

    return [
        Span(
            (rank(span.start, span, -1), not span.start_included),
            (rank(span.end, span, 4), -(not span.end_included)),
        )
        for span in ranges
    ]


def _relation(name: str, shapes: str, holds: Callable[[Span, Span], bool]) -> None:
    """`shapes` lists the pairs that the relation is defined for: p is a point and r a range."""

    def relate(first: Value, second: Value) -> bool:
        if "".join("pr"[type(operand) is Range] for operand in (first, second)) not in shapes.split():
            raise ValueError("not defined for these")
        return holds(*_spans(first, second))

    @topic(name)
    def points(point1: Value, point2: Value) -> bool:
        return relate(point1, point2)

    @topic(name)
    def ranges(range1: Range, range2: Range) -> bool:
        return relate(range1, range2)

    @topic(name)
    def mixed(point: Value, range: Range) -> bool:
        return relate(point, range) if "pr" in shapes else relate(range, point)


def _converses(name: str, converse: str, shapes: str, holds: Callable[[Span, Span], bool]) -> None:
    _relation(name, shapes, holds)
    _relation(converse, shapes[::-1], lambda a, b: holds(b, a))


_converses("before", "after", "pp pr rp rr", lambda a, b: a.end < b.start)
_converses("meets", "met by", "rr", lambda a, b: a.end == b.start)
_converses("overlaps before", "overlaps after", "rr", lambda a, b: a.start < b.start <= a.end <= b.end)
_converses("finishes", "finished by", "pr rr", lambda a, b: a.end == b.end and a.start >= b.start)
_converses("starts", "started by", "pr rr", lambda a, b: a.start == b.start and a.end <= b.end)
_converses("during", "includes", "pr rr", lambda a, b: b.start <= a.start and a.end <= b.end)
_relation("overlaps", "rr", lambda a, b: a.start <= b.end and b.start <= a.end)
_relation("coincides", "pp rr", lambda a, b: a == b)


def _endpoint(tree: Syntax) -> Value:
    match tree.data, *tree.children:
        case "number", digits:
            return +Decimal(digits.value)
        case "negation", number if number.data == "number":
            return -_endpoint(number)
        case "string", text:
            return text.value
        case "temporal", text:
            return parse_temporal(text.value)
        case "call", callee, text if callee.data == "name" and text.data == "string":
            read = _CONSTRUCTORS.get(callee.children[0].value)
            return read(_endpoint(text)) if read else None
    return None


_CONSTRUCTORS: dict[str, Callable[[str], Value]] = {
    "date": temporal.date_from,
    "time": temporal.time_from,
    "date and time": temporal.moment_from,
    "duration": temporal.duration,
}


@topic("range")
def range_from(from_: str) -> Range | None:
    try:
        tree = parse(from_, "expression")
    except FeelSyntaxError:
        return None
    if tree.data != "interval":
        return None
    opening, low, _, high, closing = tree.children
    start, end = _endpoint(low), _endpoint(high)
    return Range(start, end, opening == "[", closing == "]") if at_most(start, end) else None

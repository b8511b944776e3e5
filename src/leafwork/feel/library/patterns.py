"""Regular expressions in XPath's dialect, run by the `regex` module because it can be given a time limit."""

import time
from functools import lru_cache
from itertools import islice

import regex

from leafwork.feel.errors import FeelLimitExceeded
from leafwork.feel.library.signatures import Topic
from leafwork.feel.limits import (
    MAX_PATTERN_SECONDS,
    MAX_PATTERN_SIZE,
    MAX_STEPS,
    STEPS_PER_SECOND,
    spend,
    spend_on,
)

topic = Topic()

_FLAGS = {"i": regex.IGNORECASE, "s": regex.DOTALL, "m": regex.MULTILINE, "x": 0, "q": 0}
_CLASS = r"\[(?:\\.|-\[(?:\\.|[^\]\\])*+\]|[^\]\\])*+\]"
_CLASS_OR_SPACE = regex.compile(rf"(\\[\[\\]|{_CLASS})|\s+")
_ESCAPE_OR_CLASS = regex.compile(rf"\\.|{_CLASS}|\$")
_BLOCK = regex.compile(r"(?<=\\[pP]\{)Is([\w-]+)")
_PART = regex.compile(rf"(?P<recursion>\(\?(?:R|[+-]?\d|&|P>))|\{{(?P<count>\d+)[\d,]*\}}|\\.|{_CLASS}|\S")
_REFERENCE = regex.compile(r"\\([\\$])|\$(\d)")


def _translate(part: regex.Match[str], multiline: bool) -> str:
    text = part[0]
    if text == "$" and not multiline:
        return r"\Z"
    if text.startswith("[") and regex.search(r"(?<!\\)(?:\\\\)*\\\d", text):
        raise ValueError("a back-reference inside a class")
    return regex.sub(r"(?<!\\)-\[", "--[", text) if text.startswith("[") else text


def _as_block(name: regex.Match[str]) -> str:
    """`IsX` names a Unicode block in XPath, and a script or a property in Camunda's Java."""
    try:
        regex.compile(rf"\p{{Block={name[1]}}}")
    except regex.error:
        return name[0]
    return f"Block={name[1]}"


@lru_cache(maxsize=256)
def _compile(pattern: str, flags: str) -> regex.Pattern[str]:
    if not set(flags) <= _FLAGS.keys():
        raise ValueError(flags)
    if "q" in flags:
        pattern = regex.escape(pattern)
    elif "x" in flags:
        pattern = _CLASS_OR_SPACE.sub(lambda part: part[1] or "", pattern)
    _check_size(pattern)
    translated = _ESCAPE_OR_CLASS.sub(
        lambda part: _translate(part, "m" in flags), _BLOCK.sub(_as_block, pattern)
    )
    try:
        return regex.compile(f"(?-f){translated}", regex.VERSION1 | sum(_FLAGS[flag] for flag in set(flags)))
    except regex.error as error:
        raise ValueError(pattern) from error


def _check_size(pattern: str) -> None:
    """Refuses a huge pattern. Compiling has no time limit, and unrolls repeats, which multiply if nested."""
    sizes, last = [len(pattern)], 1
    for part in _PART.finditer(pattern):
        if part["recursion"]:
            raise ValueError("XPath has no recursive patterns")
        if part[0] == "(":
            sizes.append(0)
            continue
        if part["count"]:
            last *= int(part["count"]) or 1
        else:
            last = sizes.pop() if part[0] == ")" and len(sizes) > 1 else 1
        sizes[-1] += last
        if sizes[-1] > MAX_PATTERN_SIZE:
            raise FeelLimitExceeded(
                f"The pattern {pattern[:60]!r} unrolls to more than {MAX_PATTERN_SIZE:,} parts. "
                "Use + or * in place of large counts."
            )


def _find(pattern: str, text: str, flags: str | None = None, most: int = MAX_STEPS) -> list[regex.Match[str]]:
    started = time.thread_time()
    try:
        found = list(islice(_compile(pattern, flags or "").finditer(text, timeout=MAX_PATTERN_SECONDS), most))
    except TimeoutError:
        raise FeelLimitExceeded(
            f"The pattern {pattern[:60]!r} ran for more than {MAX_PATTERN_SECONDS:g} s. "
            "Rewrite it without nested or overlapping repeats."
        ) from None
    # Many searches that each stay under the limit must not add up without bound.
    spend(len(found) + (time.thread_time() - started) * STEPS_PER_SECOND)
    return found


def _pieces(text: str, found: list[regex.Match[str]]) -> list[str]:
    starts, ends = [0, *(match.end() for match in found)], [*(match.start() for match in found), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def _expand(replacement: str, match: regex.Match[str]) -> str:
    def fill(reference: regex.Match[str]) -> str:
        if reference[1]:
            return reference[1]
        group = int(reference[2])
        spend_on(text := (match[group] or "") if group <= match.re.groups else "")
        return text

    spend_on(replacement)
    return _REFERENCE.sub(fill, replacement)


@topic("matches")
def matches(input: str, pattern: str, flags: str | None = None) -> bool:
    return bool(_find(pattern, input, flags, most=1))


@topic("replace")
def replace(input: str, pattern: str, replacement: str, flags: str | None = None) -> str:
    found = _find(pattern, input, flags)
    template = regex.sub(r"[\\$]", r"\\\g<0>", replacement) if "q" in (flags or "") else replacement
    fillings = [_expand(template, match) for match in found]
    return "".join(map(str.__add__, _pieces(input, found), [*fillings, ""]))


@topic("split")
def split(string: str, delimiter: str) -> list[str]:
    return _pieces(string, _find(delimiter, string))


@topic("extract")
def extract(string: str, pattern: str) -> list[str]:
    return [match[0] for match in _find(pattern, string)]

"""Splits a text into tokens. The hard part is names, which may hold spaces, keywords and operators."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from lark import Token

from leafwork.feel.errors import FeelLimitExceeded, FeelSyntaxError
from leafwork.feel.limits import MAX_UNUSUAL_KEYS

_LETTER = r"[\w?$\u0300-\u036f\u0900-\u0dff\u200c\u200d\u2070-\u218f\u3001-\ud7ff\U00010000-\U000effff]"
_END = rf"(?!{_LETTER})"
_INFIX = rf"(?:and|or|in|between|then|else|return|satisfies|instance\s+of){_END}"
_PLAIN_NAME = re.compile(rf"(?!\d){_LETTER}+(?:(?:\s+|['\u2019])(?!{_INFIX}){_LETTER}+)*")
_KEYWORD = re.compile(rf"{_INFIX}|(?:if|for|some|every|true|false|null){_END}|function(?!\s*{_LETTER})")
_KEY = re.compile(rf"(?!\d){_LETTER}(?:{_LETTER}|[\s.'\u2019+*-]|/(?![/*]))*+(?=:)")
_BLANK = re.compile(r"(?:[\s\u200b\ufeff]+|//[^\n]*|/\*.*?\*/)*", re.DOTALL)
_OTHER = re.compile(
    r"""(?P<NUMBER>(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | "(?P<STRING>(?:[^"\\]|\\.)*+)"
      | `(?P<NAME>[^`]+)`
      | \*\* | \.\. | -> | [<>!]= | =(?!=) | [-+*/<>()\[\]{},.:@]""",
    re.VERBOSE | re.DOTALL,
)
_NO_OPERAND = re.compile(rf"\s*(?:$|[,)\]}}=!]|\.(?!\d)|{_INFIX})")
_JUNCTION_CALL = re.compile(r"(?:and|or)(?=\s*\()")
_LITERAL = re.compile(r'\s*[\d"@]')
_ESCAPE = re.compile(r"""\\(?:u[0-9a-fA-F]{4}|U0[0-9a-fA-F]{5}|U10[0-9a-fA-F]{4}|["'\\nrt])""")
_OPERAND_ENDS = {"NAME", "NUMBER", "STRING", "OPEN_END", ")", "]", "}", "true", "false", "null"}
_BUILT_IN = frozenset({"date and time", "days and time duration", "years and months duration", "get or else"})
_HINTS = {
    '"': 'this string is never closed. End it with ".',
    "`": "this name is never closed. End it with `.",
    "'": "strings take double quotes.",
    "=": "equality is a single =.",
    "&": "write `and`.",
    "|": "write `or`.",
    "!": "write `not(...)` or `!=`.",
    "%": "write `modulo(a, b)`.",
}


@lru_cache(maxsize=4096)
def is_unusual(name: str) -> bool:
    """Whether the scanner has to be told of a name to read it in one piece, as for `Date-Time`."""
    if _KEYWORD.fullmatch(name) or not _PLAIN_NAME.match(name):
        return False
    return not _PLAIN_NAME.fullmatch(name) or bool(_KEYWORD.match(name))


def unusual(names: Iterable[str]) -> frozenset[str]:
    return frozenset(filter(is_unusual, names))


@lru_cache(maxsize=256)
def _any_of(names: frozenset[str]) -> re.Pattern[str]:
    spellings = (r"\s+".join(map(re.escape, name.split())) for name in sorted(names, key=len, reverse=True))
    return re.compile(rf"(?:{'|'.join(spellings)}){_END}")


def _unescape(match: re.Match[str]) -> str:
    letter, digits = match[0][1], match[0][2:]
    return chr(int(digits, 16)) if digits else {"n": "\n", "r": "\r", "t": "\t"}.get(letter, letter)


class Scanner:
    """Iterates over a text's tokens. The type of a keyword's or a symbol's token is its own text."""

    def __init__(self, text: str, names: frozenset[str]) -> None:
        self.text = text
        self.names = names | _BUILT_IN
        self.keys: set[str] = set()
        self.previous = ""
        self.brackets: list[str] = []

    def __iter__(self) -> Iterator[Token]:
        position = 0
        while (position := self._skip_blanks(position)) < len(self.text):
            kind, value, end = self._word(position) or self._other(position)
            if kind in ("(", "[", "{", "OPEN_START"):
                self.brackets.append(kind)
            elif kind in (")", "]", "}", "OPEN_END"):
                del self.brackets[-1:]
            yield Token(kind, value, position)
            self.previous, position = kind, end

    def _skip_blanks(self, position: int) -> int:
        blank = _BLANK.match(self.text, position)
        return blank.end() if blank else position

    def _word(self, position: int) -> tuple[str, str, int] | None:
        at_key = self.previous in ("{", ",") and self.brackets[-1:] == ["{"]
        if at_key and (key := _KEY.match(self.text, position)):
            name = " ".join(key[0].split())
            if is_unusual(name) and self.text.find(name, key.end()) >= 0:
                self._learn(name)
            return "NAME", name, key.end()
        known = _any_of(self.names).match(self.text, position)
        if not self._after_operand() and (junction := _JUNCTION_CALL.match(self.text, position)):
            return "NAME", junction[0], junction.end()
        keyword = None if known or self.previous == "." else _KEYWORD.match(self.text, position)
        plain = _PLAIN_NAME.match(self.text, position)
        word = keyword or max(filter(None, (known, plain)), key=re.Match.end, default=None)
        if not word:
            return None
        spelling = " ".join(word[0].split())
        return spelling if keyword else "NAME", spelling, word.end()

    def _learn(self, key: str) -> None:
        self.keys.add(key)
        self.names |= {key}
        if len(self.keys) > MAX_UNUSUAL_KEYS:
            raise FeelLimitExceeded(
                f"More than {MAX_UNUSUAL_KEYS} keys hold an operator or a keyword. Put them in quotes."
            )

    def _after_operand(self) -> bool:
        # `>` and `function` can end a type, as in `list<number>`.
        return self.previous in _OPERAND_ENDS or self.previous in (">", "function")

    def _other(self, position: int) -> tuple[str, str, int]:
        match = _OTHER.match(self.text, position)
        if not match:
            character = self.text[position]
            hint = _HINTS.get(character, "if it is part of a name, put the name in backticks.")
            raise FeelSyntaxError(f"unexpected {character!r}: {hint}", self.text, position)
        if match.lastgroup == "STRING":
            # Two \u escapes may be a surrogate pair, which stands for one character.
            halves = _ESCAPE.sub(_unescape, match["STRING"]).encode("utf-16-le", "surrogatepass")
            return "STRING", halves.decode("utf-16-le", "replace"), match.end()
        if match.lastgroup:
            return match.lastgroup, match[match.lastgroup], match.end()
        return self._symbol(match[0], match.end()), match[0], match.end()

    def _symbol(self, symbol: str, end: int) -> str:
        """Distinguishes the outward brackets of `]1..5[` from those of lists and filters."""
        if symbol == "[" and self.previous in _OPERAND_ENDS and _NO_OPERAND.match(self.text, end):
            return "OPEN_END"
        if (
            symbol == "]"
            and not self._after_operand()
            and (self.previous != "[" or _LITERAL.match(self.text, end))
        ):
            return "OPEN_START"
        return symbol

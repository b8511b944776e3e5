"""Turns a text into a syntax tree of bounded depth, or says where it went wrong."""

from functools import cache
from typing import Any, Literal, TypeAlias, get_args

from lark import Lark, Token, Tree, UnexpectedToken

from leafwork.feel.errors import FeelLimitExceeded, FeelSyntaxError
from leafwork.feel.limits import MAX_LENGTH, MAX_NESTING
from leafwork.feel.scanner import Scanner

Syntax: TypeAlias = Any  # a lark.Tree, whose children are tokens or trees, depending on its rule
Rule: TypeAlias = Literal["expression", "tests", "type"]

_CLOSERS = ("then", "else", "return", "satisfies", ":", ")", "]", "}", "in", "(")


@cache
def _grammar() -> tuple[Lark, dict[str, str]]:
    lark = Lark.open(
        "grammar.lark", rel_to=__file__, parser="lalr", lexer="basic", start=list(get_args(Rule))
    )
    return lark, {terminal.pattern.value: terminal.name for terminal in lark.terminals}


def parse(text: str, start: Rule, names: frozenset[str] = frozenset()) -> Syntax:
    if len(text) > MAX_LENGTH:
        raise FeelLimitExceeded(
            f"The expression has more than {MAX_LENGTH:,} characters. Pass its data as variables."
        )
    lark, terminals = _grammar()
    parser = lark.parse_interactive("", start)
    try:
        for token in Scanner(text, names):
            token.type = terminals.get(token.type, token.type)
            parser.feed_token(token)
        tree: Syntax = parser.feed_token(Token("$END", "", len(text.rstrip())))
    except UnexpectedToken as error:
        error.interactive_parser = parser
        found = (
            "the expression ends too early" if error.token.type == "$END" else f"unexpected '{error.token}'"
        )
        problem = f"{found}. {_expectation(error.accepts, terminals)}"
        raise FeelSyntaxError(problem, text, error.token.start_pos or 0) from None
    _check_depth(tree)
    return tree


def _expectation(accepted: set[str], terminals: dict[str, str]) -> str:
    if "NAME" in accepted:
        return "A value should come here." if "NUMBER" in accepted else "A name should come here."
    if "$END" in accepted:
        return "An operator or the end should come here."
    closer = next((closer for closer in _CLOSERS if terminals[closer] in accepted), None)
    return f"Is '{closer}' missing?" if closer else "Something is missing before it."


def _check_depth(tree: Syntax) -> None:
    level = [tree]
    for _ in range(MAX_NESTING):
        level = [child for parent in level for child in parent.children if isinstance(child, Tree)]
        if not level:
            return
    raise FeelLimitExceeded(
        f"The expression nests more than {MAX_NESTING} levels deep. Name its parts in a context."
    )

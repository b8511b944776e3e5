"""Runs one Python script task: the order comes on standard input, and the answer is one line of output."""

import ast
import json
import math
import os
import signal
import sys
import traceback
from datetime import date, time
from decimal import Decimal
from typing import Any


class BpmnError(Exception):
    def __init__(self, code: str, message: str = "", variables: dict[str, Any] | None = None) -> None:
        self.answer = {"code": str(code), "error": str(message), "variables": variables}


def evaluate(script: str, variables: dict[str, Any]) -> Any:
    """The script's `result`, or else the value of its last expression."""
    scope = {**variables, "variables": variables, "BpmnError": BpmnError, "__name__": "__main__"}
    scope.pop("result", None)
    tree = ast.parse(script.strip(), "<script>")
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, "<script>", "exec"), scope)
    value = (
        eval(compile(ast.Expression(last.value), "<script>", "eval"), scope)
        if isinstance(last, ast.Expr)
        else None
    )
    return scope.get("result", value)


def plain(value: object) -> object:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal) and Decimal(str(float(value))) == value:
        return float(value)
    raise TypeError(f"{value!r:.60} cannot be written as JSON")


def main() -> None:
    order = json.load(sys.stdin)
    signal.alarm(math.ceil(order["seconds"]) + 1)  # in case the worker is gone by then
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        try:
            answer = {"result": evaluate(order["script"], order["variables"])}
        except BpmnError as error:
            answer = error.answer
        line = json.dumps(answer, allow_nan=False, default=plain)
    except Exception as error:
        lines = [
            each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == "<script>"
        ]
        place = f" (line {lines[-1]} of the script)" if lines else ""
        line = json.dumps({"error": f"{type(error).__name__}: {error}{place}"})
    print(line, file=answers, flush=True)


if __name__ == "__main__":
    main()

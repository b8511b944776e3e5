"""What FEEL raises. An operation that merely has no meaning, such as `1 + "a"`, gives null instead."""

from leafwork.errors import LeafworkError


class FeelError(LeafworkError):
    """The base of FEEL's errors."""


class FeelSyntaxError(FeelError):
    """A text is not FEEL. `line` and `column` count from 1."""

    def __init__(self, problem: str, text: str, offset: int) -> None:
        super().__init__(problem, text, offset)
        self.problem = problem
        self.text = text
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - text.rfind("\n", 0, offset)

    def __str__(self) -> str:
        hidden = max(0, self.column - 60)
        excerpt = self.text.split("\n")[self.line - 1][hidden : hidden + 100].replace("\t", " ")
        caret = "^".rjust(self.column - hidden)
        return (
            f"Invalid FEEL at line {self.line}, column {self.column}: {self.problem}\n  {excerpt}\n  {caret}"
        )


class FeelLimitExceeded(FeelError):
    """An expression nests too deeply or does too much work."""


class FeelAssertionFailed(FeelError):
    """The condition of `assert` was not true."""

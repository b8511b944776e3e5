"""DMN decisions, from files of versions 1.1 to 1.5."""

from leafwork.errors import MissingExtra

try:
    from leafwork.dmn.errors import DecisionFailed, DecisionNotFound, DmnError, InvalidModel
    from leafwork.dmn.model import Decision, Model, load
    from leafwork.dmn.trace import EvaluatedDecision, EvaluatedInput, EvaluatedOutput, Evaluation, MatchedRule
except ModuleNotFoundError as error:
    raise MissingExtra(
        f"DMN needs {error.name}, which is not installed. Run `pip install 'leafwork[models]'`.",
        name=error.name,
    ) from error

__all__ = [
    "Decision",
    "DecisionFailed",
    "DecisionNotFound",
    "DmnError",
    "EvaluatedDecision",
    "EvaluatedInput",
    "EvaluatedOutput",
    "Evaluation",
    "InvalidModel",
    "MatchedRule",
    "Model",
    "load",
]

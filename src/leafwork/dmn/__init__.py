"""DMN decisions, from files of versions 1.1 to 1.5."""

from leafwork.errors import MissingExtra

try:
    from leafwork.dmn.errors import DecisionFailed, DecisionNotFound, DmnError, InvalidModel
    from leafwork.dmn.model import Decision, Model, load
    from leafwork.dmn.trace import EvaluatedDecision, EvaluatedInput, EvaluatedOutput, Evaluation, MatchedRule
except ModuleNotFoundError as error:
    raise MissingExtra(
        f"models need {error.name}, which is missing. Run `pip install '.[models]'` in Leafwork's clone.",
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

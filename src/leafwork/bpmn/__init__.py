"""BPMN with Camunda 8's semantics: the compiler, and the step that moves an instance's tokens."""

# First, since it says what to install if the extra is missing.
from leafwork.dmn import InvalidModel  # isort: skip
from leafwork.bpmn.compiler import compile
from leafwork.bpmn.model import Model, Process

__all__ = ["InvalidModel", "Model", "Process", "compile"]

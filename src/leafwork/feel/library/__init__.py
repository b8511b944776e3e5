"""The built-in functions, one module per topic: those of DMN 1.5, and Camunda's additions."""

from leafwork.feel.library import (
    contexts,
    conversions,
    lists,
    logic,
    numbers,
    patterns,
    ranges,
    strings,
    temporal,
)
from leafwork.feel.library.signatures import overloaded

_TOPICS = contexts, conversions, lists, logic, numbers, patterns, ranges, strings, temporal

LIBRARY = {name: overloaded(forms) for module in _TOPICS for name, forms in module.topic.functions.items()}
STANDARD_LIBRARY = LIBRARY | {name: overloaded(forms) for name, forms in contexts.standard.functions.items()}

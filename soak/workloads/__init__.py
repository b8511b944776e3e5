"""The kinds of work. To add one, write a module that defines its tasks on `app`, and list its `generate`."""

from soak.app import app
from soak.case import Workload
from soak.workloads import instances, trees

__all__ = ["MODELS", "WORKLOADS", "app"]

WORKLOADS: list[Workload] = [trees.generate, trees.generate, instances.generate]
MODELS = [instances.MODEL]

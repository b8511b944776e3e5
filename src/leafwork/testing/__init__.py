"""Helpers for testing code that uses Leafwork."""

from leafwork.testing.assertions import EnqueuedJob, assert_enqueued, assert_not_enqueued, enqueued
from leafwork.testing.draining import adrain, bound, drain
from leafwork.testing.stand_in import StandIn, context

__all__ = [
    "EnqueuedJob",
    "StandIn",
    "adrain",
    "assert_enqueued",
    "assert_not_enqueued",
    "bound",
    "context",
    "drain",
    "enqueued",
]

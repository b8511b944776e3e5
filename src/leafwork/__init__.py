"""Job trees on PostgreSQL."""

from leafwork.app import App
from leafwork.client.handles import Handle
from leafwork.client.job_types import collisions
from leafwork.errors import (
    ChildFailed,
    ConfigurationError,
    DatabaseError,
    DatabaseUnavailable,
    DuplicateJob,
    EmbeddedServerError,
    InvalidValue,
    JobCancelled,
    JobFailed,
    JobNotFound,
    LeafworkError,
    ParentNotFound,
    Permanent,
    ResultReleased,
    ResultTimeout,
    SchemaError,
    TypeCollision,
)
from leafwork.jobs.context import JobContext, current
from leafwork.jobs.results import Outcome, Results
from leafwork.jobs.tasks import Finalizer, Task
from leafwork.jobs.trees import Job, Tree, leaf, rollup
from leafwork.store.job_types import Collision, JobType
from leafwork.store.status import Status

__all__ = [
    "App",
    "ChildFailed",
    "Collision",
    "ConfigurationError",
    "DatabaseError",
    "DatabaseUnavailable",
    "DuplicateJob",
    "EmbeddedServerError",
    "Finalizer",
    "Handle",
    "InvalidValue",
    "Job",
    "JobCancelled",
    "JobContext",
    "JobFailed",
    "JobNotFound",
    "JobType",
    "LeafworkError",
    "Outcome",
    "ParentNotFound",
    "Permanent",
    "ResultReleased",
    "ResultTimeout",
    "Results",
    "SchemaError",
    "Status",
    "Task",
    "Tree",
    "TypeCollision",
    "collisions",
    "current",
    "leaf",
    "rollup",
]

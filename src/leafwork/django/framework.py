"""Django's tasks framework, which is `django.tasks` since 6.0 and the package django-tasks before."""

from typing import Any

import django

from leafwork.jobs.values.untyped import Loose

if django.VERSION >= (6, 0):
    from django.tasks import base, signals
    from django.tasks.backends.base import BaseTaskBackend
    from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
    from django.utils.json import normalize_json as _normalize
else:
    from django_tasks import base, signals
    from django_tasks.backends.base import BaseTaskBackend
    from django_tasks.exceptions import InvalidTaskError as InvalidTask
    from django_tasks.exceptions import TaskResultDoesNotExist
    from django_tasks.utils import normalize_json as _normalize

__all__ = ["BaseTaskBackend", "InvalidTask", "TaskResultDoesNotExist", "base", "normalize_json", "signals"]


def normalize_json(value: Any) -> Any:
    """Django lets choices and keys that are not text through, and promises its tasks only their JSON."""
    return Loose().dump(_normalize(value))

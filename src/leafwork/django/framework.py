"""Django's tasks framework, which is `django.tasks` since 6.0 and the package django-tasks before."""

import django

if django.VERSION >= (6, 0):
    from django.tasks import base, signals
    from django.tasks.backends.base import BaseTaskBackend
    from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
    from django.utils.json import normalize_json
else:
    from django_tasks import base, signals
    from django_tasks.backends.base import BaseTaskBackend
    from django_tasks.exceptions import InvalidTaskError as InvalidTask
    from django_tasks.exceptions import TaskResultDoesNotExist
    from django_tasks.utils import normalize_json

__all__ = ["BaseTaskBackend", "InvalidTask", "TaskResultDoesNotExist", "base", "normalize_json", "signals"]

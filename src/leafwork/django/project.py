"""`leafwork.django.project:app` is the project's app with Django set up and all its tasks imported."""

from importlib import import_module

import django
from django.apps import apps
from django.conf import settings
from django.utils.module_loading import autodiscover_modules

from leafwork.django import app, conf

if not apps.ready:
    django.setup()
autodiscover_modules("tasks")
# The URLconf leads to the views, and so to the tasks that they enqueue, wherever those are defined.
for module in filter(None, [getattr(settings, "ROOT_URLCONF", None), *conf.setting("IMPORTS")]):
    import_module(module)

__all__ = ["app"]

"""What `"leafwork.django"` in INSTALLED_APPS sets up."""

from typing import Any

from django.apps import AppConfig
from django.db import transaction
from django.db.models.signals import post_migrate

from leafwork.app import client_of
from leafwork.django import app, conf


def _migrate(using: str, **_: Any) -> None:
    if using == conf.setting("DATABASE"):
        with transaction.atomic(using), conf.connection().cursor() as cursor:
            cursor.execute(client_of(app).database.migration_script())


class LeafworkConfig(AppConfig):
    name = "leafwork.django"
    label = "leafwork"
    verbose_name = "Leafwork"

    def ready(self) -> None:
        app.configure(schema=conf.setting("SCHEMA"))
        post_migrate.connect(_migrate, sender=self)

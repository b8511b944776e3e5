import os

from psycopg.conninfo import conninfo_to_dict

options = conninfo_to_dict(os.environ["PROJECT_DSN"])
name = options.pop("dbname")
pooled = os.environ.get("PROJECT_POOL")

SECRET_KEY = "tests"
INSTALLED_APPS = ["leafwork.django", "library"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": name,
        "OPTIONS": {**options, "pool": {"min_size": 2}} if pooled else options,
        "CONN_MAX_AGE": 0 if pooled else 600,
    }
}
LEAFWORK = {"SCHEMA": "background", "IMPORTS": ["library.chores"]}
TASKS = {
    "default": {"BACKEND": "leafwork.django.backend.LeafworkBackend", "QUEUES": ["default", "mail"]},
    "patient": {
        "BACKEND": "leafwork.django.backend.LeafworkBackend",
        "QUEUES": [],
        "OPTIONS": {"max_attempts": 3, "backoff": 0},
    },
}

import os

DEBUG = True
SECRET_KEY = "for this example only"
ROOT_URLCONF = "newsletter.views"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"

# PGHOST, PGUSER and PGPASSWORD say the rest.
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ.get("PGDATABASE", "newsletter")}
}

INSTALLED_APPS = ["leafwork.django", "newsletter"]
TASKS = {"default": {"BACKEND": "leafwork.django.backend.LeafworkBackend", "OPTIONS": {"max_attempts": 5}}}

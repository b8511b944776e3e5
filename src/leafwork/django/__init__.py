"""Leafwork in a Django project: an installed app, and a backend for the tasks framework."""

from leafwork.django.project_app import ProjectApp

app = ProjectApp()
"""The project's app. Its database is the project's, and it enqueues in Django's transaction."""

__all__ = ["app"]

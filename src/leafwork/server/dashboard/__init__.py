"""The dashboard. Its pages only read: their buttons call the API.

A new page is a handler in a module of its own, a template that extends layout.html, a line here and one in
`rendering.NAVIGATION`.
"""

from starlette.routing import Route

from leafwork.server.dashboard import assets, job_page, job_search, overviews, process_pages, task_pages
from leafwork.server.dashboard.readings import Readings

__all__ = ["ROUTES", "Readings"]

ROUTES = [
    Route("/", overviews.overview),
    Route("/jobs", job_search.jobs),
    Route("/jobs/{id}", job_page.job),
    Route("/jobs/{id}/{part}.json", job_page.value),
    Route("/dead", job_search.dead),
    Route("/workers", overviews.workers),
    Route("/schedules", overviews.schedules),
    Route("/processes", process_pages.processes),
    Route("/processes/{key}", process_pages.process),
    Route("/processes/{key}/diagram", process_pages.diagram),
    Route("/instances/{id}", process_pages.instance),
    Route("/tasks", task_pages.inbox),
    Route("/tasks/{id}", task_pages.task),
    Route("/static/{version}/{name:path}", assets.asset),
]

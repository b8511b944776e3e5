"""The native API, under /api/v1."""

from leafwork.server.api import jobs, operations, processes, pulling
from leafwork.server.api.endpoints import routes
from leafwork.server.api.openapi import document_route

_ENDPOINTS = [*pulling.ENDPOINTS, *jobs.ENDPOINTS, *operations.ENDPOINTS, *processes.ENDPOINTS]

ROUTES = [*routes(_ENDPOINTS), document_route(_ENDPOINTS)]

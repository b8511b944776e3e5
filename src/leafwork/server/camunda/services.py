"""What the requests to one server share."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from starlette.requests import Request

from leafwork.app import client_of
from leafwork.processes.reporting import Reports
from leafwork.processes.shared_starts import SharedStarts
from leafwork.server.service import Service, service_of


class CamundaServices(NamedTuple):
    reports: Reports
    starts: SharedStarts


# Not a part of the service, which must load without the model packages.
_desks: WeakKeyDictionary[Service, CamundaServices] = WeakKeyDictionary()


def desk_of(request: Request) -> CamundaServices:
    if (service := service_of(request)) not in _desks:
        _desks[service] = CamundaServices(
            Reports(service.database, service.puller), SharedStarts(client_of(service.app))
        )
    return _desks[service]

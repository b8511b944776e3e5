"""A worker that pulls from `leafwork serve`, with nothing but the standard library."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

JOBS_A_REQUEST = 100
CONNECTIONS = 4


def drain(url: str, token: str, type: str) -> list[int]:
    """Returns the number of each job, once the last completion has been accepted."""
    with ThreadPoolExecutor(CONNECTIONS) as threads:
        lanes = [threads.submit(_lane, url, token, type) for _ in range(CONNECTIONS)]
    return [number for lane in lanes for number in lane.result()]


def _lane(url: str, token: str, type: str) -> list[int]:
    numbers = []
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:

        def call(verb: str, body: object) -> Any:
            headers = {"Authorization": f"Bearer {token}"}
            connection.request("POST", f"/api/v1/jobs/{verb}", json.dumps(body).encode(), headers)
            return json.load(connection.getresponse())

        while jobs := call("activate", {"types": [type], "max": JOBS_A_REQUEST})["jobs"]:
            numbers += [job["args"]["number"] for job in jobs]
            verdict = call("complete", {"jobs": [{"id": job["id"], "token": job["token"]} for job in jobs]})
            if verdict["refused"]:
                raise RuntimeError(f"the server refused jobs {verdict['refused']}")
    return numbers

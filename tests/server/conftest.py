import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import uvicorn

from leafwork.server import Server, listening


@pytest.fixture(autouse=True)
def no_token_in_the_environment(monkeypatch):
    monkeypatch.delenv("LEAFWORK_TOKEN", raising=False)
    monkeypatch.delenv("LEAFWORK_READ_TOKEN", raising=False)


@pytest.fixture
def host(app):
    """Runs a server, or an ASGI app around it, on a thread, and gives its address."""
    running = []

    def start(server, around=None):
        listener = listening.listen("127.0.0.1", 0)
        runner = uvicorn.Server(uvicorn.Config(around or server, log_config=None, ws="none", lifespan="off"))
        stopped = threading.Event()

        async def live():
            serving = asyncio.create_task(runner.serve([listener]))
            await asyncio.to_thread(stopped.wait)
            await server.aclose()
            runner.should_exit = runner.force_exit = True
            await serving

        running.append((stopped, thread := threading.Thread(target=lambda: asyncio.run(live()))))
        thread.start()
        return listening.address_of(listener).rstrip("/")

    yield start
    for stopped, thread in running:
        stopped.set()
        thread.join()


@pytest.fixture
def url(app, host):
    return host(Server(app, token="secret", read_token="reader"))


class Api(httpx.Client):
    def ok(self, method, path, **options):
        response = self.request(method, path, **options)
        assert response.is_success, response.text
        return response.json()

    def submit(self, type, **document):
        return self.ok("POST", "/jobs", json={"type": type, **document})["id"]

    def activate(self, *types, **order):
        return self.ok("POST", "/jobs/activate", json={"types": types, **order})["jobs"]

    def report(self, verb, *jobs, **fields):
        reports = [{"id": job["id"], "token": job["token"], **fields} for job in jobs]
        return self.ok("POST", f"/jobs/{verb}", json={"jobs": reports})

    def job(self, id, **query):
        return self.ok("GET", f"/jobs/{id}", params=query)

    def kill(self, type, error, **document):
        """Makes a dead job."""
        id = self.submit(type, **document)
        self.report("fail", *self.activate(type), error=error, permanent=True)
        return id

    def types(self):
        return {type["name"]: type for type in self.ok("GET", "/job-types")["types"] if not type["reserved"]}

    def workers(self):
        return {worker["name"]: worker for worker in self.ok("GET", "/workers")["workers"]}


@pytest.fixture
def api(url):
    headers = {"Authorization": "Bearer secret"}
    # Without TLS, loading the certificates would be most of a test's time.
    with Api(base_url=f"{url}/api/v1", headers=headers, timeout=60, verify=False, trust_env=False) as client:
        yield client


@pytest.fixture
def anybody(url):
    with httpx.Client(base_url=url, timeout=60, verify=False, trust_env=False) as client:
        yield client


@pytest.fixture
def meanwhile():
    """Runs a call on a thread, and gives its future."""
    threads = ThreadPoolExecutor(50)
    yield threads.submit
    threads.shutdown(wait=False)

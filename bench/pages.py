"""How long the dashboard's pages take with millions of jobs stored: python -m bench.pages FOLDER

The folder holds an embedded server. It is filled by the first run, and used again by later ones.
"""

import argparse
import logging
import statistics
import time
import urllib.request

from bench.servers.leafwork import serving
from leafwork import App, Permanent, Results

TARGET = 0.2
CHUNK = 100_000

app = App()


async def nothing(number: int) -> None:
    pass


PLAIN = [app.task(f"plain-{n}")(nothing) for n in range(10)]


@app.task
async def doomed(number: int) -> None:
    raise Permanent(f"there is no order {number}")


@app.finalizer
async def count(children: Results[None]) -> int:
    return len(children)


def fill(jobs: int) -> None:
    """The oldest jobs are the ones looked for, so that all the history lies on top of them."""
    share = jobs // 50
    app.enqueue(count.job() << [PLAIN[0].job(number) for number in range(share)])
    app.enqueue(app.job("unserved") << [app.job("unserved", number=number) for number in range(share)])
    app.enqueue_many(app.job("unserved", number=number) for number in range(share))
    app.enqueue_many(PLAIN[0].job(number).options(delay=86400 * 365) for number in range(share))
    app.enqueue_many(doomed.job(number) for number in range(share // 5))
    for first in range(4 * share + share // 5 + 2, jobs, CHUNK):
        numbers = range(first, min(first + CHUNK, jobs))
        app.enqueue_many(PLAIN[n // 1000 % len(PLAIN)].job(n).options(keep=86400 * 365) for n in numbers)
        app.work(drain=True)


def pages(jobs: int) -> list[str]:
    live_tree = jobs // 50 + 2
    searches = "type=unserved", "args=absent", "error=absent", "tenant=absent", "roots=true&type=count"
    states = "waiting", "scheduled", "ready", "running", "succeeded", "dead", "cancelled"
    return [
        *("", "?range=7d", "workers", "schedules", "dead", "jobs"),
        *(f"jobs?{search}" for search in searches),
        *(f"jobs?state={state}" for state in states),
        *(f"jobs/{id}{query}" for id in (1, live_tree) for query in ("", "?show=failed")),
        f"jobs/{jobs}",
    ]


def seconds_for(url: str, token: str) -> float:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}", "Accept": "text/html"})
    started = time.perf_counter()
    with urllib.request.urlopen(request) as response:
        response.read()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--jobs", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    logging.getLogger("leafwork").setLevel(logging.ERROR)
    app.configure(f"embedded:{options.folder}")
    with app:
        if not app.jobs().list(limit=1):
            fill(options.jobs)
        stored = app.jobs().list(limit=1)[0].id
        with serving(app.url) as (url, token):
            print(f"{stored:,} jobs; the median and the slowest of {options.runs} requests")
            for page in pages(stored):
                times = [seconds_for(url + page, token) for _ in range(options.runs)]
                median = statistics.median(times)
                verdict = "  MISSED" if median > TARGET else ""
                print(f"{median * 1000:6.0f} {max(times) * 1000:6.0f} ms  /{page}{verdict}")


if __name__ == "__main__":
    main()

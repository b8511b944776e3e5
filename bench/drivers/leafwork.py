"""Leafwork, at its defaults and through its public interface."""

from bench.drivers import pulling
from bench.drivers.trial import ONE_TASK, Trial
from bench.servers.leafwork import serving
from leafwork import App, Results

trial = Trial.from_command_line()
app = App(trial.address)


@app.task("note")
async def note(number: int) -> None:
    trial.seen.append(number)


@app.task("note-sync")
def note_sync(number: int) -> None:
    trial.seen.append(number)


@app.task("leaf")
async def leaf(number: int) -> int:
    trial.seen.append(number)
    return number


@app.finalizer("total")
async def total(children: Results[int], number: int) -> int:
    trial.seen.append(number)
    return number + sum(children.values())


def drain() -> None:
    app.enqueue_many([note.job(number) for number in range(trial.count)])
    with trial.clock():
        app.work(drain=True)


def drain_sync() -> None:
    app.enqueue_many([note_sync.job(number) for number in range(trial.count)])
    with trial.clock():
        app.work(drain=True)


def drain_http() -> None:
    app.enqueue_many([note.job(number) for number in range(trial.count)])
    with serving(app.url) as (url, token), trial.clock():
        trial.seen = pulling.drain(url, token, note.name)


def enqueue() -> None:
    with trial.clock():
        app.enqueue_many([note.job(number) for number in range(trial.count)])
    # Running the jobs is the public way to see that each was stored.
    app.work(drain=True)


def trees() -> None:
    with trial.clock():
        roots = app.enqueue_many(
            total.job(first) << [leaf.job(number) for number in range(first + 1, first + trial.size)]
            for first in range(0, trial.count * trial.size, trial.size)
        )
        app.work(drain=True)
    trial.results = [root.result() for root in roots]


def chain() -> None:
    with trial.clock():
        tree = leaf.job(0) >> total.job(1)
        for number in range(2, trial.size):
            tree = tree >> total.job(number)
        root = app.enqueue(tree)
        app.work(drain=True)
    trial.results = [root.result()]


def instances() -> None:
    app.deploy(ONE_TASK)
    with trial.clock():
        app.enqueue_many([app.process("one-task", {"number": number}) for number in range(trial.count)])
        app.work(drain=True)
    assert len(app.instances.list(state="completed", limit=None)) == trial.count


SHAPES = {
    shape.__name__: shape for shape in (drain, drain_sync, drain_http, enqueue, trees, chain, instances)
}

app.migrate()
app.worker()  # imports the worker's modules, which is off the clock for every contender
try:
    SHAPES[trial.shape]()
finally:
    app.close()
trial.report()

"""`leafwork workers`."""

from leafwork.app import client_of
from leafwork.cli.output import complain, print_json, print_table, printable
from leafwork.cli.target import ENVIRONMENT, Target
from leafwork.client.stats import Stats, limits_in_words, read_stats, span


def workers(*, json: bool = False, target: Target = ENVIRONMENT) -> None:
    """Show every job type with who serves it and its backlog, and then every worker.

    Parameters
    ----------
    json
        Print JSON.
    """
    with target.open() as app:
        census = client_of(app).database.follow(read_stats())
    if json:
        print_json(census)
        return
    for collision in census.collisions:
        complain(f"warning: {collision}. Run `leafwork types --repair`.")
    for orphan in census.orphans:
        complain(f"warning: {orphan}. {orphan.advice}")
    _print_types(census)
    print()
    _print_workers(census)


def _print_types(census: Stats) -> None:
    print_table(
        [">#", "Type", "Served by", ">Ready", ">Running", ">Dead", ">Oldest", ">/min"],
        [
            (
                type.index,
                type.name,
                ", ".join(type.servers) or "nobody",
                *(f"{jobs:,}" for jobs in (type.ready, type.running, type.dead)),
                span(type.oldest_age),
                f"{type.succeeded_last_minute:,}",
            )
            for type in census.types
        ],
    )
    for type in census.types:
        notes = ["paused"] * type.paused + [f"at most {limit}" for limit in limits_in_words(type)]
        if type.waits_because:
            notes.append(f"waits because {type.waits_because}")
        if notes:
            print(printable(f"{type.name}: {'; '.join(notes)}"))


def _print_workers(census: Stats) -> None:
    if not census.workers:
        print("No workers. Start one with `leafwork worker module:app`.")
        return
    print_table(
        ["Worker", "Kind", "Types", ">Load", "Last seen"],
        [
            (
                worker.name,
                worker.kind,
                ", ".join(worker.types),
                f"{worker.jobs:,}/{worker.capacity:,}",
                f"{span(worker.silent_for)} ago{'' if worker.alive else ', silent'}",
            )
            for worker in census.workers
        ],
    )

"""`leafwork types`."""

from typing import Annotated

from cyclopts import Group, Parameter, validators

from leafwork.app import App
from leafwork.cli.output import print_json, print_table, print_type_warnings, printable
from leafwork.cli.target import ENVIRONMENT, Json, Target
from leafwork.client.job_types import collisions

Mode = Annotated[bool, Parameter(group=Group("Modes", validator=validators.MutuallyExclusive()))]


def types(
    *, check: Mode = False, repair: Mode = False, json: Json = False, target: Target = ENVIRONMENT
) -> int:
    """List the job types, in index order.

    Parameters
    ----------
    check
        Print the collisions with this release's built-in types as JSON, and exit with 1 if there is one.
        Writes nothing, and works before a migration.
    repair
        Move each colliding type, with its jobs, to a fresh index.
    """
    with target.open() as app:
        if check:
            found = collisions(app.url, app.schema)
            print_json([{"name": c.name, "index": c.index, "nowMeans": c.now_means} for c in found])
            return 1 if found else 0
        _repair(app, json) if repair else _list(app, json)
    return 0


def _list(app: App, json: bool) -> None:
    known = app.job_types.all()
    if json:
        print_json(known)
    elif known:
        rows = [(t.index, t.name, "reserved" if t.reserved else "dynamic") for t in known]
        print_table([">Index", "Name", "Kind"], rows)
    else:
        print("No job types yet. A name gets its index when it is first enqueued or served.")
    print_type_warnings(app.job_types.dropped(), app.job_types.orphans())


def _repair(app: App, json: bool) -> None:
    moves = app.job_types.repair()
    if json:
        print_json(moves)
        return
    for move in moves:
        renamed = f" and is now named {move.new_name!r}" if move.new_name != move.name else ""
        print(printable(f"{move.name!r} moved from index {move.index} to {move.new_index}{renamed}."))
    if not moves:
        print("No collisions.")

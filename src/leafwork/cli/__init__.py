"""The `leafwork` command."""

import sys
from importlib.metadata import version

import cyclopts

from leafwork.cli import database, demo, job_types, schedules, worker
from leafwork.cli.output import complain
from leafwork.errors import LeafworkError

commands = cyclopts.App(
    name="leafwork",
    help="Job trees on PostgreSQL.",
    version=lambda: version("leafwork"),
    default_parameter=cyclopts.Parameter(negative=()),
    result_action="return_value",
)
for command in (
    demo.demo,
    database.migrate,
    worker.worker,
    job_types.types,
    schedules.schedules,
    database.doctor,
):
    commands.command(command)


def main(tokens: list[str] | None = None) -> None:
    """Exits with 0 for success, 1 for an error or a finding, and 2 for a command line that makes no sense."""
    try:
        sys.exit(commands(tokens, exit_on_error=False))
    except cyclopts.CycloptsError:
        sys.exit(2)
    except LeafworkError as error:
        complain(f"error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)

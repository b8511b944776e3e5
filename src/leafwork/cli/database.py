"""`leafwork migrate`."""

from leafwork.cli.output import complain
from leafwork.cli.target import ENVIRONMENT, Target


def migrate(*, target: Target = ENVIRONMENT) -> None:
    """Install or upgrade the schema."""
    with target.open() as app:
        print(f"Schema {app.schema} {'was migrated' if app.migrate() else 'is up to date'}.")
        for collision in app.job_types.dropped():
            complain(f"warning: {collision}. Run `leafwork types --repair`.")

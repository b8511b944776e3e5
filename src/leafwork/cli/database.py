"""`leafwork migrate` and `leafwork doctor`."""

from leafwork.app import client_of
from leafwork.cli.output import print_json, print_type_warnings, printable
from leafwork.cli.target import ENVIRONMENT, Json, Target
from leafwork.client.doctor import Finding
from leafwork.errors import DatabaseError, SchemaError


def migrate(*, sql: bool = False, target: Target = ENVIRONMENT) -> None:
    """Install or upgrade the schema.

    Parameters
    ----------
    sql
        Print the SQL for Alembic or another tool to run, without connecting.
    """
    with target.open() as app:
        if sql:
            print(client_of(app).database.migration_script(), end="")
            return
        print(f"Schema {app.schema} {'was migrated' if app.migrate() else 'is up to date'}.")
        print_type_warnings(app.job_types.dropped())


def doctor(*, json: Json = False, target: Target = ENVIRONMENT) -> int:
    """Check the database and the jobs in it, and say what to do. Exits with 1 if it finds anything."""
    with target.open() as app:
        try:
            findings = app.diagnose()
        except SchemaError as error:
            problem, _, advice = str(error).rpartition(". ")
            findings = [Finding("error", "schema", problem, advice)]
        except DatabaseError as error:
            advice = "Check that the server runs, and the address, user and password."
            findings = [Finding("error", "connection", str(error), advice)]
    if json:
        print_json(findings)
    else:
        for finding in findings:
            print(f"{finding.level:<8}{finding.check:<12}{printable(finding.message)}")
            if finding.advice:
                print(f"{'':<20}{printable(finding.advice)}")
    return int(any(finding.level != "ok" for finding in findings))

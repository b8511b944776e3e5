"""`manage.py leafwork COMMAND`: the `leafwork` command, for the project's app."""

import argparse
import os
import sys
from typing import Any

from django.core.management.base import BaseCommand

from leafwork import cli

WITHOUT_AN_APP = ("completion", "demo", "inspect")


class Command(BaseCommand):
    help = "Runs a Leafwork command, such as worker, migrate or doctor, on this project's tasks and database."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER, metavar="COMMAND", help="and its options")

    def handle(self, *args: str, **options: Any) -> None:
        # A worker's processes do not start from manage.py, and must still find the project's modules.
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        app = ["--app", "leafwork.django.project:app"] if args and args[0] not in WITHOUT_AN_APP else []
        try:
            cli.main([*args, *app])
        except SystemExit as end:
            if end.code:
                raise

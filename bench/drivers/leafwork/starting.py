"""How long a command takes, from its process's start to its end."""

import os
import subprocess
import sys
import time

from bench.drivers.leafwork import app
from bench.drivers.trial import trial


def start_up() -> None:
    environment = {**os.environ, "LEAFWORK_DATABASE_URL": app.url, "PYTHONDONTWRITEBYTECODE": ""}

    def seconds() -> float:
        started = time.perf_counter()
        command = [sys.executable, *trial.inputs.command]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started

    app.enqueue(app.job("note", number=0))
    seconds()  # writes the bytecode, which an installed package has
    with trial.clock():
        for number in range(trial.count):
            trial.waits.append(seconds())
            trial.seen.append(number)

import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(spawn):
    """Runs `python ARGUMENTS` in an example's folder, and gives what it wrote to its two streams."""

    def run(folder, *arguments, env):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = spawn(*arguments, cwd=EXAMPLES / folder, env=env, **pipes)
        out, err = process.communicate(timeout=100)
        assert process.returncode == 0, out + err
        return out, err

    return run

"""What a new user does first, from a built wheel and from a git URL, away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = [
    pytest.mark.skipif(os.environ.get("CI") != "true", reason="installs from the package index; set CI=true"),
    pytest.mark.timeout(900),
]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def built_wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ROOT, cwd=folder)
    (wheel,) = folder.glob("dist/*.whl")
    return wheel.as_uri()


def git_url(folder):
    return "git+" + ROOT.as_uri().replace("://", "://localhost")  # older pips want a host


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_a_clean_install_runs_the_demo_and_the_readme(new_folder, source):
    new_folder.mkdir()
    run(sys.executable, "-m", "venv", "env", cwd=new_folder)
    python, leafwork = new_folder / "env/bin/python", new_folder / "env/bin/leafwork"
    run(python, "-m", "pip", "install", f"leafwork[embedded] @ {source(new_folder)}", cwd=new_folder)
    assert run(python, "-c", "import leafwork; print(leafwork.__file__)", cwd=new_folder).startswith(
        str(new_folder.resolve())
    )

    (new_folder / "texts").mkdir()
    (new_folder / "texts/a.txt").write_text("one\ntwo\nthree\n")
    assert "3 lines, 14 bytes" in run(leafwork, "demo", "texts", cwd=new_folder)

    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (new_folder / "example.py").write_text(example)
    promised = re.search(r"print\(.*# (.*)", example)[1]
    assert run(python, "example.py", cwd=new_folder) == f"{promised}\n"

import json
import os
import subprocess
import sys

import pytest
from drawing import model

from leafwork.testing import drain

TEXT = "José 東京 🙂"
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
LATIN_1 = {"PYTHONIOENCODING": "latin-1"}


@pytest.fixture
def run(app):
    def run(locale, *arguments):
        command = [
            sys.executable,
            "-m",
            "leafwork",
            *arguments,
            "--database-url",
            app.dsn,
            "--schema",
            app.schema,
        ]
        return subprocess.run(command, env={**os.environ, **locale}, capture_output=True, check=False)

    return run


@pytest.mark.parametrize(("locale", "shown"), [(ASCII, rb"Jos\xe9 \u6771"), (LATIN_1, b"Jos\xe9 \\u6771")])
def test_json_stays_exact_and_text_is_escaped_where_the_locale_lacks_a_character(app, run, locale, shown):
    id = str(app.enqueue(app.job(TEXT, name=TEXT)).id)
    assert json.loads(run(locale, "show", id, "--json").stdout.decode("ascii"))["args"] == {"name": TEXT}
    assert shown in run(locale, "show", id).stdout


def test_arguments_and_file_names_arrive_whole_under_an_ascii_locale(app, run, tmp_path):
    (file := tmp_path / "é.json").write_text('{"type": "greet"}')
    run(ASCII, "enqueue", "--file", file, "--tenant", TEXT)
    assert [job.type for job in app.jobs(tenant=TEXT).list()] == ["greet"]


def test_numbers_keep_every_digit_on_their_way_in_and_out(app, run, tmp_path):
    values = '{"amount": 12345678901234567.89, "count": 123456789012345678901234567890}'
    (file := tmp_path / "tree.json").write_text(
        f'{{"type": "pay",\r\n"delay": 0.5, "args": {values}}}', "utf-8-sig"
    )
    app.deploy(model("start > end"))
    commands = ("enqueue", "pay", values), ("enqueue", "--file", file), ("start", "p", "\ufeff" + values)
    ids = [run({}, *command).stdout.strip() for command in commands]
    drain(app, ahead=0)
    for id, options in zip(ids, (["--json"], [], ["--json"]), strict=True):
        shown = run({"COLUMNS": "200"}, "show", id, *options).stdout
        assert (b"12345678901234567.89" in shown, b"123456789012345678901234567890" in shown) == (True, True)

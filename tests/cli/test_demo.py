import json
import os
import subprocess

import pytest


@pytest.fixture
def folder(new_folder):
    root = new_folder
    (root / "big/deep/er").mkdir(parents=True)
    (root / "[red]empty").mkdir()
    (root / "no newline").write_bytes(b"abc")
    (root / "nothing").touch()
    (root / "big/deep/er/binary").write_bytes(bytes(range(256)) * 5000)
    (root / "big/crlf\nname").write_bytes(b"a\r\nb\r\n")
    (root / os.fsdecode(b"big/not-utf8-\xff")).write_bytes(b"\n")
    (root / "file link").symlink_to("no newline")
    (root / "big/loop").symlink_to(root)
    os.mkfifo(root / "pipe")
    return root


def test_the_totals_are_those_of_find_and_wc(cli, folder):
    def shell(command):
        return subprocess.check_output(command, shell=True, cwd=folder).split()

    lines, size = shell("find . -type f -exec cat {} + | wc -lc")
    [files] = shell("find . -type f -exec printf '.%.0s' {} + | wc -c")
    demo = cli("demo", folder, "--json")
    assert (demo.returncode, demo.stderr.strip()) == (0, "")
    assert json.loads(demo.stdout) == {"files": int(files), "lines": int(lines), "bytes": int(size)}
    assert int(files) == 5


def test_people_get_the_totals_and_the_largest_folders_and_the_server_is_thrown_away(cli, folder):
    demo = cli("demo", folder, env={"TMPDIR": str(folder)})
    assert "5 files, 5,003 lines, 1,280,010 bytes" in demo.stdout
    assert demo.stdout.index("big ") < demo.stdout.index("[red]empty")
    assert not list(folder.glob("leafwork-demo-*"))


def test_what_cannot_be_read_is_reported_and_the_rest_is_counted(cli, folder):
    # A path that is too long stops even root, whom permissions do not.
    level = os.open(folder, os.O_RDONLY)
    for _ in range(4096 // 200 + 1):
        os.mkdir("d" * 200, dir_fd=level)
        os.close(os.open("f" * 255, os.O_CREAT, dir_fd=level))
        level, above = os.open("d" * 200, os.O_RDONLY, dir_fd=level), level
        os.close(above)
    os.close(level)
    demo = cli("demo", folder, "--json")
    assert (demo.returncode, json.loads(demo.stdout)["bytes"]) == (0, 1_280_010)
    assert "ffff: File name too long" in demo.stderr
    assert "dddd: File name too long" in demo.stderr


def test_a_missing_folder_is_one_line_of_error(cli, new_folder):
    demo = cli("demo", new_folder)
    assert (demo.returncode, demo.stderr) == (1, f"error: {new_folder.resolve()} is not a folder.\n")

"""Follows a page from top to bottom, as a person with one terminal and one Python prompt would."""

import doctest
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import psycopg

# These would install, or start this suite again. test_text.py checks their extras and targets.
INSTALLS = re.compile(r"make |pip install |python3 -m venv |source \.venv/")
KEEPS_RUNNING = re.compile(r"leafwork (worker|serve)\b(?!.*--drain)")
HAS_STARTED = re.compile(r" serves |http://")
SHOWN_OUTPUT = re.compile(r"^ *print\(.*\)(?:  |\n *)# (.*)", re.MULTILINE)


def matches(shown, actual):
    """`...` stands for any text."""
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, actual, flags)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Reader:
    def __init__(self, page, folder, dsn, spawn, wait_until):
        self.page, self.folder, self.dsn = page, folder, dsn
        self._spawn, self._wait_until = spawn, wait_until
        self.names = {"__name__": "__main__"}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = {**os.environ, "PATH": path, "PWD": str(folder), "COLUMNS": "200", "no_proxy": "*"}
        port = free_port()
        # A page's addresses become those of the test's own servers.
        self.rewrites = {
            r"postgresql://\S*": f"'{dsn}'",
            r"\b(localhost|127\.0\.0\.1):8080": rf"\1:{port}",
            r"leafwork serve\b": f"leafwork serve --port {port}",
        }
        self.file_rewrites = {}
        self._running, self._unread = [], []

    def follow(self, block):
        if block.file:
            self.write(block)
        elif block.language in ("sh", "console"):
            for command, shown in block.commands():
                self.type(command, shown)
        else:
            ways = {"python": self.python, "sql": self.sql}
            assert block.language in ways, f"line {block.line}: mark it with <!-- not run: REASON -->"
            ways[block.language](block)

    def write(self, block):
        code = rewritten(block.code, self.file_rewrites)
        if block.language == "python":
            self._unread.append(mark := self.folder / f".line{block.line}")
            mark.touch()
            code += f"__import__('pathlib').Path({str(mark)!r}).unlink(missing_ok=True)\n"
        path = Path(self.environment["PWD"], block.file)
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write(code)

    def python(self, block):
        """A comment after a `print`, or under it, is what it prints."""
        source = "\n" * block.line + block.code
        printed = {}

        def record(*values):
            printed[sys._getframe(1).f_lineno] = " ".join(map(str, values))

        self.names["print"] = record
        exec(compile(source, self.page.path, "exec"), self.names)
        for shown in SHOWN_OUTPUT.finditer(source):
            line = source.count("\n", 0, shown.start()) + 1
            assert matches(shown[1], printed[line]), f"line {line} printed {printed[line]}"

    def sql(self, block):
        """Lines that begin with `-->` are the rows of the block's last statement."""
        with psycopg.connect(self.dsn) as conn:
            cursor = conn.execute(block.code)
            if shown := re.findall(r"^--> (.*)", block.code, re.MULTILINE):
                while cursor.nextset():
                    pass
                rows = [" | ".join(map(str, row)) for row in cursor]
                assert rows == shown, rows

    def type(self, command, shown):
        if INSTALLS.match(command):
            return
        command, shown = rewritten(command, self.rewrites), rewritten(shown, self.rewrites)
        output = self.keep_running(command) if KEEPS_RUNNING.search(command) else self.run(command)
        assert not shown or matches(shown, output), f"$ {command}\n{output}"

    def run(self, command):
        state = self.folder / ".environment"
        done = subprocess.run(
            ["bash", "-ec", f"set -ao pipefail\n{command}\nenv -0 > '{state}'"],
            **self._terminal(),
            stdout=subprocess.PIPE,
            text=True,
        )
        assert done.returncode == 0, f"$ {command}\n{done.stdout}"
        self.environment = dict(entry.split("=", 1) for entry in state.read_text().split("\0") if entry)
        return done.stdout

    def keep_running(self, command):
        log = self.folder / f".log{len(self._running)}"
        shell = "import os, sys; os.execvp('bash', ['bash', '-c', 'exec ' + sys.argv[1]])"
        with log.open("w") as file:
            process = self._spawn("-c", shell, command.removesuffix("&"), **self._terminal(), stdout=file)
        self._running.append((process, log))
        self._wait_until(lambda: HAS_STARTED.search(log.read_text()) or process.poll() is not None)
        assert process.poll() is None, f"$ {command}\n{log.read_text()}"
        return log.read_text()

    def _terminal(self):
        streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        return {"cwd": self.environment["PWD"], "env": self.environment, **streams}

    def finish(self):
        for process, _ in self._running:
            process.terminate()
        for process, log in self._running:
            assert process.wait(60) == 0, log.read_text()
        assert not [mark.name for mark in self._unread if mark.exists()], "no command ran these files"


def rewritten(text, rewrites):
    for pattern, replacement in rewrites.items():
        text = re.sub(pattern, replacement, text)
    return text

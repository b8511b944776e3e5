import re
import subprocess
import sys

PROGRAM = """
from typing import assert_type
from leafwork import App, Results, Tree, leaf, rollup

app = App()

@app.task("number", max_attempts=3)
def number(text: str) -> int: return len(text)

@app.task
async def word(n: int) -> str: return str(n)

@app.task
async def growing(n: int) -> int | Tree[int]: return total.job(1) << [number.job("a")]

@app.finalizer
def total(children: Results[int], start: int) -> int: return start + sum(children.values())

@app.batch(size=10)
async def lengths(items: list[str]) -> list[int | Exception]: return [len(item) for item in items]

assert_type(app.enqueue(lengths.job("a")).result(), int)
assert_type(app.enqueue(word.job(1)).result(), str)
assert_type(app.enqueue(growing.job(1)).result(), int)
assert_type(app.enqueue(total.job(0) << {"a": number.job("a"), "b": growing.job(2)}).result(), int)
assert_type(app.enqueue(number.job("a") >> total.job(0) >> word.job(1)).result(), str)
assert_type(app.enqueue_many([rollup(word.job(1), [leaf(number.job("a"))])])[0].result(), str)
total.job(0) << [app.job("elsewhere", x=1)]

number.job(1)  # wrong
lengths.job(1)  # wrong
number.job(txt="a")  # wrong
total.job()  # wrong
total.job(0) << [word.job(1)]  # wrong
total.job(0) << {"a": word.job(1) << [number.job("a")]}  # wrong
rollup(total.job(0), [word.job(1)])  # wrong
word.job(1) >> total.job(0)  # wrong
number.job("a") >> (total.job(0) << [])  # wrong
number.job("a").options(priorty=1)  # wrong
"""


def test_mypy_rejects_wrong_arguments_and_wrong_children_and_nothing_else(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    rejected = {int(line) for line in re.findall(r"^program.py:(\d+): error", output, re.MULTILINE)}
    assert rejected == {n for n, line in enumerate(PROGRAM.splitlines(), 1) if "# wrong" in line}, output

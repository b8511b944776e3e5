"""Tasks that many tests share. Worker processes import them as `sample:app`."""

import asyncio

from leafwork import App, Results, Tree, current

app = App()


@app.task
async def double(n: int) -> int:
    return 2 * n


@app.task
def triple(n: int) -> int:
    return 3 * n


@app.task(max_attempts=1)
def explode(message: str = "boom") -> int:
    raise ValueError(message)


@app.task
async def nap(seconds: float) -> int:
    await asyncio.sleep(seconds)
    return current().attempt


@app.task
def done() -> str:
    return "done"


@app.finalizer
async def total(children: Results[int]) -> int:
    return sum(children.values())


@app.finalizer
def describe(children: Results[object]) -> list[str]:
    return [str(child.value) if child.ok else f"{child.state}: {child.error}" for child in children]


@app.task
async def fibonacci(n: int) -> int | Tree[int]:
    return n if n < 2 else total.job() << [fibonacci.job(n - 1), fibonacci.job(n - 2)]

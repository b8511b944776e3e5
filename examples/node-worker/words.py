"""The commonest words of some files. Node counts each file's, and Python adds them up."""

import sys
from collections import Counter
from pathlib import Path

from leafwork import App, Results

app = App()


@app.finalizer("commonest-words")
def commonest(counts: Results[dict[str, int]], most: int) -> list[tuple[str, int]]:
    return sum(map(Counter, counts.values()), Counter[str]()).most_common(most)


if __name__ == "__main__":
    leaves = [app.job("count-words", text=Path(name).read_text("utf-8")) for name in sys.argv[1:]]
    with app:
        handle = app.enqueue(commonest.job(most=5) << leaves)
        app.work(drain=True)  # serves the finalizer, and stays until Node has served the leaves
        for word, count in handle.result():
            print(count, word)

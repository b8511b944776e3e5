"""Crawls the site beside this file, embeds its paragraphs in batches, and searches them.

Nobody knows the tree's shape at the start: each page's job returns the jobs for what it found.
"""

import math
import re
import sys
import threading
import zlib
from dataclasses import dataclass
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urldefrag, urljoin, urlsplit

import httpx
import psycopg

from leafwork import App, Permanent, Results, Tree, current

app = App()
DIMENSIONS = 512


@dataclass
class Passage:
    url: str
    text: str


class Page(HTMLParser):
    def __init__(self, url: str, html: str) -> None:
        super().__init__()
        self.url, self.in_paragraph = url, False
        self.links: set[str] = set()
        self.paragraphs: list[str] = []
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "p":
            self.in_paragraph = True
            self.paragraphs.append("")
        elif tag == "a":
            link = urldefrag(urljoin(self.url, dict(attrs).get("href"))).url
            if urlsplit(link)[:2] == urlsplit(self.url)[:2]:  # never leave the site
                self.links.add(link)

    def handle_endtag(self, tag: str) -> None:
        self.in_paragraph &= tag != "p"

    def handle_data(self, data: str) -> None:
        if self.in_paragraph:
            self.paragraphs[-1] += data


def vector(text: str) -> list[float]:
    """Feature hashing. It matches words, not meanings: a real model would go here."""
    counts = [0.0] * DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        counts[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    length = math.hypot(*counts) or 1
    return [count / length for count in counts]


@app.batch("embed", size=32, wait=0.2)
def embed(passages: list[Passage]) -> list[int]:
    """Each passage is a job of its own, and one call takes those of many pages."""
    rows = [(passage.url, passage.text, vector(passage.text)) for passage in passages]
    current().connection().cursor().executemany("insert into passages values (%s, %s, %s)", rows)
    return [1] * len(passages)


@app.finalizer("count-passages")
def count_passages(counts: Results[int]) -> int:
    return sum(counts.successes())  # a broken link does not fail the crawl


def visit(url: str) -> Tree[int]:
    """The key keeps a page from being fetched twice in one crawl, however many pages link to it."""
    key = f"{current().root_id} {url}"
    return fetch.job(url).options(unique=key, unique_for=3600, on_duplicate="skip")


@app.task("fetch", max_attempts=3, timeout=30, concurrency=4, rate="50/second")
async def fetch(url: str) -> Tree[int]:
    async with httpx.AsyncClient(trust_env=False) as client:
        response = await client.get(url)
    if response.is_client_error:
        raise Permanent(f"{url} answered {response.status_code}")
    page = Page(url, response.raise_for_status().text)
    passages = [embed.job(Passage(url, text)) for text in page.paragraphs]
    return count_passages.job() << [*passages, *map(visit, sorted(page.links))]


@app.task("crawl")
def crawl(url: str) -> Tree[int]:
    current().connection().execute(
        "create table if not exists passages (url text, text text, vector real[]); delete from passages"
    )
    return visit(url)


def search(question: str) -> list[tuple[str, str]]:
    with psycopg.connect(app.dsn) as conn:
        cosine = "select sum(a * b) from unnest(vector, %s::real[]) pair (a, b)"
        query = f"select url, text from passages order by ({cosine}) desc limit 3"
        return conn.execute(query, [vector(question)]).fetchall()


class Site(SimpleHTTPRequestHandler):
    def translate_path(self, path: str) -> str:
        self.directory = str(Path(__file__).with_name("site"))
        return super().translate_path(path)


def main(question: str) -> None:
    with app, ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        app.migrate()
        handle = app.enqueue(crawl.job(f"http://127.0.0.1:{server.server_port}/index.html"))
        app.work(drain=True)
        server.shutdown()
        print(f"Embedded {handle.result()} passages. To see the tree: leafwork show {handle.id}")
        for url, text in search(question):
            print(f"{urlsplit(url).path}: {text}")


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or "why do leaves turn red in autumn")

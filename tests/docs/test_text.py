"""Links lead somewhere, and the commands that the pages name are real."""

import re
import shlex
import tomllib

import pytest
from docs.pages import EVERY_PAGE, MANUAL, ROOT, Page

from leafwork.cli import commands

each_page = pytest.mark.parametrize("page", EVERY_PAGE, ids=str)


def typed(page):
    return [command for block in page.blocks() for command, _ in block.commands()]


@each_page
def test_links_and_anchors_resolve(page):
    for link in page.links():
        if not link.startswith("https://"):
            file, _, anchor = link.partition("#")
            target = page.path.parent / file if file else page.path
            assert target.exists(), link
            assert not anchor or anchor in Page(target).anchors(), link


def test_the_readme_lists_every_page():
    readme, *pages = MANUAL
    assert {page.name for page in pages} <= {link.partition("#")[0] for link in readme.links()}


@each_page
def test_whole_commands_pass_the_parser(page):
    for line in typed(page):
        if line.startswith("leafwork "):
            words = shlex.split(re.split(r" [>&]", line)[0], comments=True)
            commands.parse_args(words[1:], exit_on_error=False)


@each_page
def test_commands_in_the_prose_have_the_options_that_it_gives_them(page):
    for span in page.code_spans():
        if named := re.match(r"leafwork ([a-z]+)", span):
            arguments = commands[named[1]].assemble_argument_collection()
            known = {"--help", *(name for argument in arguments for name in argument.names)}
            assert set(re.findall(r"--[a-z-]+", span)) <= known, span


@each_page
def test_installs_name_the_clone_and_real_extras(page):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for line in typed(page) + page.code_spans():
        if line.startswith("pip install "):
            path, _, wanted = shlex.split(line)[2].rstrip("]").partition("[")
            assert ROOT in ((ROOT / path).resolve(), (page.path.parent / path).resolve()), line
            assert set(re.findall(r"\w+", wanted)) <= extras.keys(), line


@each_page
def test_make_has_the_targets_that_are_named(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for line in typed(page) + page.code_spans():
        assert not line.startswith("make ") or line.split()[1] in targets, line

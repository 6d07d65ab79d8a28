"""The manual's code, commands and links. test_job_schema.py checks its YAML; real/ runs its jobs."""

import re
import shlex

import click
import pytest
from manual import PAGES, ROOT, RUN_ELSEWHERE, blocks

from harness.cli import cli

QUOTES = [
    block
    for language in ("python", "toml", "yaml")
    for block in blocks(language)
    if (block.file or "").startswith("examples/")
]
SNIPPETS = [
    block
    for block in blocks("python")
    if block not in QUOTES and not block.is_written and block.page.name not in RUN_ELSEWHERE
]


def commands(block):
    """The arguments of each `harness` command, also where a container runs it."""
    for line in block.text.replace("\\\n", "").splitlines():
        if found := re.search(r"(?:^|\s)harness +(\w[^|>&;]*)", line.partition("#")[0]):
            yield shlex.split(found[1])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def links(page):
    """The path and the anchor of each link into the repository."""
    return re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


@pytest.mark.parametrize("block", QUOTES, ids=str)
def test_a_quoted_file_says_the_same(block):
    assert block.text.partition("\n")[2] in (ROOT / block.file).read_text("utf-8")


@pytest.mark.parametrize("block", SNIPPETS, ids=str)
def test_a_python_snippet_runs(block):
    exec(compile(block.text, str(block), "exec"), {"__name__": "snippet"})


@pytest.mark.parametrize("block", [it for it in blocks("sh") if any(commands(it))], ids=str)
def test_commands_and_their_options_exist(block):
    for words in commands(block):
        command = cli
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0).replace("-", "_")]
        known = {name for it in command.params for name in it.opts + it.secondary_opts}
        assert {it.partition("=")[0] for it in words if it.startswith("--")} <= known | {"--help"}


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md"])
def test_links_lead_somewhere(name):
    """`make docs` checks the links of the pages in docs/."""
    page = ROOT / name
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_site_links_only_to_pages_and_images():
    """Its build does not check a link to another file, and would not hold that file."""
    paths = [path for page in PAGES if page.parent != ROOT for path, _ in links(page)]
    assert [path for path in paths if path and not path.endswith((".md", ".png"))] == []

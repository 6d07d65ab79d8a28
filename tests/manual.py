"""Finds the fenced blocks of the manual, so that a new page is tested without being listed."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# real/test_guides.py follows these from top to bottom.
GUIDES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
# These need a server or a cluster, and their own tests run them.
RUN_ELSEWHERE = ("python.md", "server.md", "scale.md")


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str
    prose: str  # what stands between the block before and this one

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def file(self):
        """The file that a first line such as `# checks.py` says the block is, or is part of."""
        named = re.match(r"# (\S+\.\w+)\n", self.text)
        return named and named[1]

    @property
    def not_run(self):
        return bool(re.search(r"<!-- not run: .* -->$", self.prose))

    @property
    def is_written(self):
        """Whether the reader of a guide saves it as a file, which the guide's commands then use."""
        own = self.file and not self.file.startswith("examples/")
        return bool(own) and self.page in GUIDES and not self.not_run

    @property
    def value(self):
        return yaml.safe_load(self.text)

    @property
    def is_workflow(self):
        return (self.file or "").startswith((".github/", ".gitlab"))

    @property
    def is_job(self):
        return bool({"tasks", "config"} & self.value.keys())


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(page, text.count("\n", 0, it.start(2)) + 1, it[2], it[3], it[1].strip())
        for it in re.finditer(r"(.*?)^```(\w*)\n(.*?)^```|.+", text, re.DOTALL | re.MULTILINE)
        if it[2] is not None
    ]


def blocks(language):
    return [block for page in PAGES for block in blocks_of(page) if block.language == language]

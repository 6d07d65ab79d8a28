"""Finds the fenced blocks of the manual, so that a new page is tested without being listed."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These need a server or a cluster, and their own tests run them.
RUN_ELSEWHERE = ("python.md", "server.md", "scale.md")


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def file(self):
        """The file that a first line such as `# checks.py` says the block is, or is part of."""
        named = re.match(r"# (\S+\.\w+)\n", self.text)
        return named and named[1]

    @property
    def value(self):
        return yaml.safe_load(self.text)

    @property
    def is_workflow(self):
        return (self.file or "").startswith((".github/", ".gitlab"))

    @property
    def is_job(self):
        return bool({"tasks", "config"} & self.value.keys())


def blocks(language):
    return [
        Block(page, text.count("\n", 0, it.start()) + 1, it[1])
        for page in PAGES
        for text in [page.read_text(encoding="utf-8")]
        for it in re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    ]

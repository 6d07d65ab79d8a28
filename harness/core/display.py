"""Paragraphs, lists and tables, shown as plain text, as Markdown or in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape

from tabulate import tabulate

from harness.core.redaction import scrub


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # how many columns hold words; the figures after them align right

    @property
    def alignment(self) -> list[str]:
        return ["left"] * self.labels + ["right"] * (len(self.headers) - self.labels)

    def without_empty_columns(self) -> "Table":
        kept = [index for index in range(len(self.headers)) if any(row[index] for row in self.rows)]
        headers, *rows = ([row[index] for index in kept] for row in (self.headers, *self.rows))
        return Table(headers, rows, sum(index < self.labels for index in kept))

    def __str__(self) -> str:
        alignment = self.alignment if self.rows else None
        return tabulate(self.rows, self.headers, disable_numparse=True, colalign=alignment)


@dataclass(frozen=True)
class Bullets:
    heading: str
    items: Sequence[str]

    def __str__(self) -> str:
        return "\n  ".join([self.heading, *self.items])


Block = str | Table | Bullets
Quote = Callable[[str, int], str]  # fits users' text into a line of so many characters


class Displayable(ABC):
    """A result that prints as its command does, and shows as tables in a notebook."""

    @abstractmethod
    def _blocks(self, quote: Quote) -> Iterable[Block]: ...

    def __repr__(self) -> str:
        return scrub(as_text(self._blocks(_scrubbed_line)))

    def _repr_html_(self) -> str:
        # Without these classes, a notebook typesets whatever stands between two dollar signs.
        body = "".join(map(_html, self._blocks(_scrubbed_line)))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def one_line(text: str, most: int) -> str:
    """Users' text, made safe for a terminal: no line breaks and no control codes."""
    plain = "".join(char if char.isprintable() else "?" for char in " ".join(text.split()))
    return plain if len(plain) <= most else f"{plain[: most - 1]}…"


def as_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(str, blocks))


def command_text(result: Displayable) -> str:
    """Unlike the repr, it is not scrubbed, which would also change the URLs in users' queries."""
    return as_text(result._blocks(one_line))


def _scrubbed_line(text: str, most: int) -> str:
    return one_line(scrub(text), most)  # in this order, since half a key would not be recognised


def as_markdown(block: Block) -> str:
    if isinstance(block, Table):
        rule = [":--" if side == "left" else "--:" for side in block.alignment]
        rows = [block.headers, rule, *block.rows]
        lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows)
        return "\n".join(f"| {line} |" for line in lines)
    return block if isinstance(block, str) else "\n- ".join([block.heading, *block.items])


def _html(block: Block) -> str:
    def element(tag: str, text: str, side: str = "left") -> str:
        style = f"text-align: {side}; white-space: {'pre-wrap' if side == 'left' else 'nowrap'}"
        return f'<{tag} style="{style}">{escape(scrub(text))}</{tag}>'

    if isinstance(block, str):
        return element("p", block)
    if isinstance(block, Bullets):
        items = "".join(element("li", item) for item in block.items)
        return f"{element('p', block.heading)}<ul>{items}</ul>"
    head, *rows = (
        "".join(element(tag, *cell) for cell in zip(row, block.alignment, strict=True))
        for tag, row in [("th", block.headers), *(("td", row) for row in block.rows)]
    )
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"

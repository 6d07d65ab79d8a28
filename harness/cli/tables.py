"""Tables for a terminal."""

from collections.abc import Iterable, Sequence

from tabulate import tabulate


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], labels: int) -> str:
    """The first `labels` columns are words; the others are figures."""
    body = list(rows)
    alignment = ["left"] * labels + ["right"] * (len(headers) - labels)
    return tabulate(body, headers, disable_numparse=True, colalign=alignment if body else None)


def one_line(text: str, most: int = 70) -> str:
    """Users' text, made fit for a terminal: no line breaks and no control codes."""
    plain = "".join(it if it.isprintable() else "?" for it in " ".join(text.split()))
    return plain if len(plain) <= most else f"{plain[: most - 1]}…"


def listed(values: Iterable[str]) -> list[str]:
    """The names in an option that may be repeated, or hold several with commas between."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]

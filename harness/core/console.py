"""Notes to the user, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

from harness.core.redaction import scrub

_notes: ContextVar[list[str]] = ContextVar("notes")


def note(message: str) -> None:
    """Tell the user something that bears on the results: once, now and in `results.yml`."""
    message, notes = scrub(message), _notes.get([])
    if message not in notes:
        notes.append(message)
        tqdm.write(f"note: {message}", file=sys.stderr)


def waiting(reason: str) -> None:
    """Say why nothing moves. It has no bearing on the results, so it is not a note."""
    tqdm.write(f"waiting: {scrub(reason)}", file=sys.stderr)


@contextmanager
def collected_notes(earlier: list[str] | None = None) -> Iterator[list[str]]:
    """Collect the notes made inside, into `earlier` if given. One that it holds is not shown again."""
    notes = [] if earlier is None else earlier
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)

"""Progress and notes, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

from harness.redaction import scrub

_SECONDS_BETWEEN_LOG_LINES = 30
_notes: ContextVar[list[str]] = ContextVar("notes")


def note(message: str) -> None:
    """Tell the user something that bears on the results: once, now and in `results.yml`."""
    message, notes = scrub(message), _notes.get([])
    if message not in notes:
        notes.append(message)
        tqdm.write(f"note: {message}", file=sys.stderr)


def announce(heading: str) -> None:
    tqdm.write(f"== {heading}", file=sys.stderr)


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """Yields a function that advances a bar on a terminal, or writes plain lines to a log."""
    if sys.stderr.isatty():
        with tqdm(desc=label, total=total, unit="", dynamic_ncols=True) as bar:
            yield bar.update
        return
    done = 0
    started = logged = time.monotonic()

    def log() -> None:
        count = f"{done:,}" if total is None else f"{done:,}/{total:,}"
        print(f"{label}: {count} in {time.monotonic() - started:.1f} s", file=sys.stderr)

    def advance(steps: int) -> None:
        nonlocal done, logged
        done += steps
        if time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            log()

    yield advance
    log()

"""Progress, on standard error: one live line on a terminal, and now and then a line in a log."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from tqdm import tqdm
from tqdm.utils import disp_trim

Advance = Callable[[int], object]  # counts what a step has done
_SECONDS_BETWEEN_DRAWS = 0.2
_FIRST_LOG_PAUSE, _LONGEST_LOG_PAUSE = 15, 300  # in seconds; the pause doubles with each line
_SECONDS_BEFORE_FORECAST = 3


@dataclass(eq=False)
class _Step:
    label: str = ""
    total: int | None = None
    place: str = ""  # such as "variant 2 of 9, task support"
    variant: str = ""  # its name is long, so it comes last, where a narrow terminal cuts the line
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def advance(self, count: int) -> None:
        self.done += count

    def _counted(self) -> str:
        if self.total is not None:
            return f"{self.label} {self.done:,}/{self.total:,}"
        return f"{self.label} {self.done:,}" if self.done else self.label

    def __str__(self) -> str:
        text = ": ".join(filter(None, (self.place, self._counted())))
        seconds, done = time.monotonic() - self.started, self.done
        if seconds > _SECONDS_BEFORE_FORECAST and 0 < done < (total := self.total or 0):
            text += f", {tqdm.format_interval(seconds * (total - done) / done)} left"
        return f"{text} ({self.variant})" if self.variant else text


class _Display:
    """Shows the step that began last. A thread does that, so a slow call does not stop the clock."""

    def __init__(self, whole: _Step) -> None:
        self.steps, self.closed = [whole], threading.Event()
        self.said: set[str] = set()
        self._stream, self._quiet = sys.stderr, _quiet_seconds.get()

    @contextmanager
    def shown(self) -> Iterator[None]:
        show = self._draw if self._stream.isatty() else self._log
        thread = threading.Thread(target=show, name="progress", daemon=True)
        token = _display.set(self)
        thread.start()
        try:
            yield
        finally:
            _display.reset(token)
            self.closed.set()
            thread.join()

    def _draw(self) -> None:
        if self.closed.wait(max(self._quiet, _SECONDS_BETWEEN_DRAWS)):
            return
        # Through tqdm, whose `write` puts a note above the line. Without `nrows`, it draws nothing
        # on a terminal that does not tell its size.
        with tqdm(file=self._stream, bar_format="{desc}", leave=False, ncols=0, nrows=20) as live:
            while True:
                if (line := disp_trim(self._line(), self._columns() - 1)) != live.desc:
                    live.set_description_str(line)
                if self.closed.wait(_SECONDS_BETWEEN_DRAWS):
                    return

    def _log(self) -> None:
        pause: float = _FIRST_LOG_PAUSE
        while not self.closed.wait(pause):
            self._stream.write(f"{self._line()}\n")  # one write, so that a note cannot split it
            pause = min(2 * pause, _LONGEST_LOG_PAUSE)

    def _line(self) -> str:
        clock = tqdm.format_interval(time.monotonic() - self.steps[0].started)
        return f"[{clock}] {self.steps[-1]}"

    def _columns(self) -> int:
        with suppress(OSError):
            return os.get_terminal_size(self._stream.fileno()).columns or 80
        return 80


_display: ContextVar[_Display | None] = ContextVar("display", default=None)
_current: ContextVar[_Step | None] = ContextVar("current", default=None)
_quiet_seconds: ContextVar[float] = ContextVar("quiet_seconds", default=0)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Advance]:
    """A step of the work. The outermost one opens the display."""
    outer = _current.get() or _Step()
    step = _Step(label, total, outer.place, outer.variant)
    with _begun(step):
        yield step.advance


@contextmanager
def working_on(place: str, variant: str) -> Iterator[None]:
    """The steps inside are shown with this place, and an error in a variant is told with it."""
    step = _Step(place=place, variant=variant)
    try:
        with _begun(step):
            yield
    except Exception:
        if variant:
            tqdm.write(f"stopped in {step}", file=sys.stderr)
        raise


def variant_place(number: int, count: int, task: str) -> str:
    return f"variant {number} of {count}, {task}" if count > 1 else task


@contextmanager
def progress_after(seconds: float) -> Iterator[None]:
    """Inside, work that takes less time than this shows no progress."""
    token = _quiet_seconds.set(seconds)
    try:
        yield
    finally:
        _quiet_seconds.reset(token)


def announce(work: str) -> None:
    """Say what is about to be done, once, unless short work is to show no progress."""
    display = _display.get()
    said = display.said if display else set()
    if not _quiet_seconds.get() and work not in said:
        said.add(work)
        tqdm.write(work, file=sys.stderr)


@contextmanager
def _begun(step: _Step) -> Iterator[None]:
    with ExitStack() as cleanup:
        cleanup.callback(_current.reset, _current.set(step))
        if display := _display.get():
            display.steps.append(step)
            cleanup.callback(display.steps.remove, step)
        else:
            cleanup.enter_context(_Display(step).shown())
        yield

"""What a tracing tool exported, as samples. Spans wait on disk, since they come in any order."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from pydantic import ValidationError

from harness import Dataset, DatasetSetup, JobError, Sample, Turn, note
from harness.files import read_json_records
from harness.plugins.datasets.traces.envelopes import spans_of
from harness.plugins.datasets.traces.spans import Span
from harness.plugins.datasets.traces.trace import Settings, Trace
from harness.plugins.generators._responses import JsonPath

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TOOLS = "OpenTelemetry, Langfuse, LangSmith or MLflow"
_MOST_TURNS = 20  # of history, or a long session's samples would grow with the square of its length
_MOST_NAMES = 12
# What a record of an unexpected form raises, wherever in it the surprise is.
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, ValidationError, OverflowError)


def traces(
    setup: DatasetSetup,
    *,
    retrieval_tools: list[str] | str = (),  # type: ignore[assignment]
    question: JsonPath = None,
    answer: JsonPath = None,
    feedback: str | None = None,
) -> Dataset:
    """Traces of OpenTelemetry, Langfuse, LangSmith or MLflow: a file, or a folder of them."""
    tools = [retrieval_tools] if isinstance(retrieval_tools, str) else list(retrieval_tools)
    return Dataset(_Reader(setup.path, Settings(tools, question, answer), feedback).samples())


class _Reader:
    def __init__(self, path: Path, settings: Settings, feedback: str | None) -> None:
        self._path, self._settings, self._feedback = path, settings, feedback
        self._problems: dict[str, tuple[str, int]] = {}  # the first place, and how many
        self._names, self._tools, self._ratings = set[str](), Counter[str](), Counter[str]()
        self._lacks_passages = False

    def samples(self) -> Iterator[Sample]:
        # An empty name makes a file that SQLite removes however the process ends.
        with closing(sqlite3.connect("")) as db:
            db.executescript(
                "CREATE TABLE spans (trace, span); CREATE TABLE samples (session, time, sample)"
            )
            rows = ((span.trace, pickle.dumps(span)) for span in self._spans())
            db.executemany("INSERT INTO spans VALUES (?, ?)", rows)
            db.execute("CREATE INDEX by_trace ON spans (trace)")
            spans = db.execute("SELECT trace, span FROM spans ORDER BY trace, rowid")
            for _, own in groupby(spans, itemgetter(0)):
                if found := self._sample([pickle.loads(span) for _, span in own]):
                    row = found[0].group, found[0].metadata.get("time"), pickle.dumps(found)
                    db.execute("INSERT INTO samples VALUES (?, ?, ?)", row)
            self._report(db.execute("SELECT COUNT(*) FROM samples").fetchone()[0])
            db.execute("CREATE INDEX by_session ON samples (session, time)")
            yield from self._in_sessions(
                db.execute("SELECT sample FROM samples ORDER BY session, time")
            )

    def _spans(self) -> Iterator[Span]:
        files = [self._path]
        if self._path.is_dir():
            found = sorted(file for file in self._path.rglob("[!.]*") if file.is_file())
            files = [file for file in found if file.suffix.lower() in _SUFFIXES]
            for file in (file for file in found if file.suffix.lower() not in _SUFFIXES):
                self._count(
                    "files are not read, since they are not JSON; unpack any archive", str(file)
                )
        for place, record in (pair for file in files for pair in read_json_records(file)):
            try:
                spans = list(spans_of(record))
            except _MALFORMED as error:
                self._count(
                    f"records are left out, being malformed ({type(error).__name__})", place
                )
                continue
            if not spans:
                self._count(f"records are left out, holding no span of {_TOOLS}", place)
            for span in spans:
                span.trace, span.place = str(span.trace), place
                yield span

    def _sample(self, spans: list[Span]) -> tuple[Sample, dict[str, object]] | None:
        self._names.update(
            span.name for span in spans if span.name in self._settings.retrieval_tools
        )
        try:
            trace = Trace(spans, self._settings)
            sample = trace.sample()
        except _MALFORMED as error:
            self._count(
                f"traces are left out, being malformed ({type(error).__name__})", spans[0].place
            )
            return None
        if not sample:
            reason = "no question was found. If they have one, dataset.params.question says where"
            self._count(f"traces are left out: {reason}", spans[0].place)
            return None
        for doubt in trace.doubts:
            self._count(f"traces {doubt}", sample.place)
        self._tools.update(step.name for step in sample.steps or () if step.kind == "tool")
        self._lacks_passages |= sample.passages is None
        feedback = trace.feedback()
        self._ratings.update(feedback.keys())
        return sample, feedback

    def _in_sessions(self, rows: Iterator[tuple[bytes]]) -> Iterator[Sample]:
        """A trace that records no history of its own gets the earlier turns of its session."""
        rating = self._feedback or next(iter(_commonest(self._ratings)), None)
        earlier: Sample | None = None
        for sample, feedback in (pickle.loads(row) for (row,) in rows):
            if earlier and sample.group and sample.group == earlier.group and not sample.history:
                turns = [*earlier.history, Turn(role="user", content=earlier.query)]
                turns += [Turn(role="assistant", content=earlier.answer)] if earlier.answer else []
                sample.history = turns[-_MOST_TURNS:]
            if rating in feedback:
                sample.metadata["feedback"] = _plain(feedback[rating])
            earlier = sample.model_copy()
            yield sample

    def _count(self, problem: str, place: str) -> None:
        first, count = self._problems.get(problem, (place, 0))
        self._problems[problem] = first, count + 1

    def _report(self, samples: int) -> None:
        lines = [
            f"some {problem} ({count:,} in all; the first is at {place})"
            for problem, (place, count) in self._problems.items()
        ]
        if not samples:
            causes = "; ".join(lines) or f"it has no record in a {', '.join(_SUFFIXES)} file"
            raise JobError(f"{self._path}: holds no usable trace: {causes}")
        tools, ratings = (", ".join(_commonest(names)) for names in (self._tools, self._ratings))
        if absent := [name for name in self._settings.retrieval_tools if name not in self._names]:
            raise JobError(
                f"retrieval_tools: no trace calls '{absent[0]}'; the other tools are: {tools or 'none'}"
            )
        if self._feedback and self._feedback not in self._ratings:
            raise JobError(
                f"feedback: no trace has '{self._feedback}'; they have: {ratings or 'none'}"
            )
        note(f"{self._path.name}: read as traces (samples: {samples:,})")
        for line in lines:
            note(line)
        if tools and self._lacks_passages and not self._settings.retrieval_tools:
            note(
                f"if one of the tools searches, name it under dataset.params.retrieval_tools: {tools}"
            )
        if len(self._ratings) > 1 and not self._feedback:
            note(
                f"the feedback is the first of these; dataset.params.feedback names another: {ratings}"
            )


def _commonest(names: Counter[str]) -> list[str]:
    return [name for name, _ in names.most_common(_MOST_NAMES)]


def _plain(rating: object) -> object:
    """So that 1, 1.0 and true are one slice."""
    return int(rating) if isinstance(rating, int | float) and rating % 1 == 0 else rating

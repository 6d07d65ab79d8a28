"""The data behind the page's table of samples, packed to stay within a size."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from pydantic_core import to_json

from harness.analysis.diagnosis import CAUSES, Diagnosis
from harness.analysis.pairing import same_question
from harness.analysis.sheet import AnyRow, Column, Sheet
from harness.core.records import RANK, Json, Passage, Sample, Step, context_depth
from harness.report.facets import Facet
from harness.report.packing import packed
from harness.report.scores import TaskScores

_MAX_ROWS = 10_000
_BLOCK = 100  # as in data.js. Texts and details are unpacked this many at a time.
_MAX_ID_LENGTH = 500
_MAX_TEXT_LENGTH, _MIN_TEXT_LENGTH = 51_200, 100
_MAX_LOWER_HITS = 20
_MAX_STEP_TEXT = 1000


@dataclass
class _Side:
    """A query's sample in one run. The whole sample is loaded only if it fits in the table."""

    sheet: Sheet[Sample]
    position: int
    summary: AnyRow
    diagnosis: Diagnosis

    @property
    def sample(self) -> Sample:
        return self.sheet.rows[self.position]


_Row = list[_Side | None]  # one side for each run


@dataclass
class SampleTable:
    """Each run has an index, by which rows are filtered and sorted, and blocks of all the rest."""

    task: TaskScores
    diagnoses: Sequence[Sequence[Diagnosis]]
    facets: Sequence[Facet]
    left_out: list[str] = field(default_factory=list)
    _texts: dict[str, int] = field(default_factory=dict)

    def pack(self, budget: float) -> dict[str, list[str]]:
        """The blocks of each kind. `budget` is in bytes."""
        keyed = sorted(_with_keys(self._matched()), key=lambda item: self._worst_first(item[1]))
        rows, runs = [row for _, row in keyed[:_MAX_ROWS]], range(len(self.task.sheets))
        # What is searched comes first: the question, and then each run's answer.
        words = _blocks_that_fit(map(self._words, rows), budget / 2, at_least=1)
        rows = rows[: len(words) * _BLOCK]
        if len(rows) < len(keyed):
            self.left_out.append(
                f"The table has the {len(rows):,} worst of {len(keyed):,} samples."
            )
        blocks = {
            "keys": [packed([key for key, _ in keyed[: len(rows)]])],
            **{f"index-{run}": [packed([self._cells(row[run]) for row in rows])] for run in runs},
            "questions": [block[0] for block in words],
            **{f"answers-{run}": [block[run + 1] for block in words] for run in runs},
        }
        opened = ([side and self._detail(side) for side in row] for row in rows)
        details = _blocks_that_fit(opened, (budget - _size(blocks.values())) * 0.8)
        if len(details) * _BLOCK < len(rows):
            self.left_out.append(f"Only the {len(details) * _BLOCK:,} worst samples can be opened.")
        blocks |= {f"details-{run}": [block[run] for block in details] for run in runs}
        return blocks | {"texts": self._pack_texts(budget - _size(blocks.values()))}

    def _matched(self) -> Iterator[_Row]:
        """A row for each question. An id that stands for two questions gets two."""
        by_id: dict[tuple[str, int], list[_Row]] = {}
        for number, sheet in enumerate(self.task.sheets):
            if not sheet:
                continue
            for position, sample in enumerate(sheet.summaries):
                rows = by_id.setdefault((sample.id, sample.run), [])
                alike = (row for row in rows if same_question(_first(row).summary, sample))
                if (sides := next(alike, None)) is None:
                    sides = [None for _ in self.task.sheets]
                    rows.append(sides)
                sides[number] = _Side(sheet, position, sample, self.diagnoses[number][position])
        return (sides for rows in by_id.values() for sides in rows)

    def _worst_first(self, sides: _Row) -> tuple[float, int, float]:
        """Sorts by regression in the main score, then by the stage that failed, then by that score."""
        column, sign = self.task.main, self.task.main.direction
        first, *others = (column.value(side.summary) if side else None for side in sides)
        changes = [sign * (new - first) for new in others if new is not None and first is not None]
        stage = min(list(CAUSES).index(side.diagnosis.cause) for side in sides if side)
        return min(changes, default=0), stage, -math.inf if first is None else sign * first

    def _words(self, sides: _Row) -> list[str | None]:
        texts = [
            _first(sides).summary.query,
            *(side.sample.answer if side else None for side in sides),
        ]
        if any(len(text or "") > _MAX_TEXT_LENGTH for text in texts):
            cut = f"Questions and answers are cut at {_MAX_TEXT_LENGTH:,} characters."
            self.left_out += [cut] * (cut not in self.left_out)
        return [text and _cut(text, _MAX_TEXT_LENGTH) for text in texts]

    def _cells(self, side: _Side | None) -> list[object] | None:
        """Its diagnosis, its scores, and its values of each facet."""
        if not side:
            return None

        def cell(column: Column) -> float | str | None:
            value, score = column.value(side.summary), side.summary.scores.get(column.metric)
            if score and value is None:
                return "failed" if score.status == "failed" else "skipped"
            return value and float(f"{value:.9g}")

        slices = [facet.of(side.summary) for facet in self.facets]
        return [side.diagnosis.cause, list(map(cell, self.task.columns)), slices]

    def _detail(self, side: _Side) -> Json:
        sample, passages, lower = side.sample, [], 0
        for rank, passage in enumerate(sample.passages or (), 1):
            label = sample.qrels.get(passage.doc_id)
            lower += passage.text is None and (rank <= 10 or bool(label))
            if passage.text is not None or ((rank <= 10 or label) and lower <= _MAX_LOWER_HITS):
                passages.append(self._passage(passage, rank, sample))
        apart = {"query", "answer", "passages", "missed_passages", "steps", "qrels", "usage"}
        steps = {"steps": [_step(step, sample) for step in sample.steps]} if sample.steps else {}
        return sample.model_dump(exclude=apart, exclude_defaults=True) | {
            **steps,
            "why": side.diagnosis.reason,
            "hits": None if sample.passages is None else len(sample.passages),
            "passages": passages,
            **self._missed(sample, side.sheet.record["context_k"]),
        }

    def _missed(self, sample: Sample, context_k: int | None) -> Json:
        """The passages that the run kept for this, and the ids of other relevant documents."""
        if sample.passages is None:
            return {}
        ranks = {hit.doc_id: rank for rank, hit in reversed([*enumerate(sample.passages, 1)])}
        kept = sample.missed_passages or []
        context = sample.passages[: context_depth(sample, context_k)]
        known = {passage.doc_id for passage in (*context, *kept)}
        others = [id for id, grade in sample.qrels.items() if grade > 0 and id not in known]
        return {
            "missed": [
                self._passage(passage, passage.metadata.get(RANK), sample) for passage in kept
            ],
            "alsoMissed": [len(others), [(id, ranks.get(id)) for id in others[:5]]],
            "depth": len(context),
        }

    def _passage(self, passage: Passage, rank: int | None, sample: Sample) -> list[object]:
        text = passage.text and self._texts.setdefault(passage.text, len(self._texts))
        document = None if passage.id.startswith(passage.doc_id) else passage.doc_id
        return [rank, passage.id, document, passage.score, sample.qrels.get(passage.doc_id), text]

    def _pack_texts(self, budget: float) -> list[str]:
        texts, limit = list(self._texts), _MAX_TEXT_LENGTH
        trial = texts[:: max(len(texts) // (2 * _BLOCK), 1)]
        scale = 1.1 * len(texts) / max(len(trial), 1)
        while (
            limit > _MIN_TEXT_LENGTH
            and len(packed([_cut(own, limit) for own in trial])) * scale > budget
        ):
            limit //= 2
        if any(len(text) > limit for text in texts):
            self.left_out.append(f"Passages are cut at {limit:,} characters.")
        blocks = _blocks_that_fit(([_cut(text, limit)] for text in texts), budget)
        if len(blocks) * _BLOCK < len(texts):
            self.left_out.append("The passages of the best samples have no text here.")
        return [block for (block,) in blocks]


def _with_keys(rows: Iterable[_Row]) -> Iterator[tuple[str, _Row]]:
    """An address knows a sample by its id. Further rows with that id, such as repeats, are numbered."""
    counts = Counter[str]()
    for row in rows:
        id = _first(row).summary.id[:_MAX_ID_LENGTH]
        counts[id] += 1
        yield id + f" ({counts[id]})" * (counts[id] > 1), row


def _step(step: Step, sample: Sample) -> Json:
    """Its input and output as short texts, and its hits as ids with their labels."""
    shown = step.model_dump(exclude={"passages"}, exclude_none=True)
    for part in shown.keys() & {"input", "output", "error"}:
        text = shown[part] if isinstance(shown[part], str) else to_json(shown[part]).decode()
        shown[part] = _cut(text, _MAX_STEP_TEXT)
    if step.passages is not None:
        ids = dict.fromkeys(hit.doc_id for hit in step.passages)
        shown["hits"] = [[id, sample.qrels.get(id)] for id in ids]
    return shown


def _first(sides: Sequence[_Side | None]) -> _Side:
    return next(filter(None, sides))


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"


def _size(blocks: Iterable[list[str]]) -> int:
    return sum(len(block) for kind in blocks for block in kind)


def _blocks_that_fit(
    rows: Iterator[Sequence[object]], budget: float, at_least: int = 0
) -> list[list[str]]:
    """For each hundred rows, one block of each of their columns."""
    blocks: list[list[str]] = []
    while part := list(islice(rows, _BLOCK)):
        columns = list(map(packed, zip(*part, strict=True)))
        budget -= sum(map(len, columns))
        if budget < 0 and len(blocks) >= at_least:
            break
        blocks.append(columns)
    return blocks

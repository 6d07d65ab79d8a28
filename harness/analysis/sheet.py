"""A task's scores as columns: what figures, slices, comparisons and gates are computed from."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Self, TypeVar, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from harness.analysis.hits import Hits
from harness.analysis.stats.estimates import TAIL, Floats, Groups, estimate
from harness.core.errors import JobError, suggestion
from harness.core.hashing import digest
from harness.core.metrics import Scale
from harness.core.records import Json, Sample
from harness.core.text import word_starts

Mask = NDArray[np.bool_]
NO_VALUE = "(none)"
MAX_SLICES = 200


class _Turn(msgspec.Struct, gc=False):
    role: str
    content: str


class _ExpectedTool(msgspec.Struct, gc=False):
    name: str
    arguments: Json


class _ScoreSummary(msgspec.Struct, gc=False):
    status: str
    values: dict[str, float]


class SampleSummary(msgspec.Struct, gc=False):
    """The fields of a `Sample` that a sheet needs. Skipping the others makes parsing quick."""

    id: str
    run: int
    group: str
    query: str
    history: list[_Turn]
    references: list[str]
    answerable: bool | None
    qrels: dict[str, int]
    evidence: list[str]
    metadata: Json
    scores: dict[str, _ScoreSummary]
    hops: list[list[str]] | None = None
    expected_tools: list[_ExpectedTool] | None = None


AnyRow = SampleSummary | Sample
SampleT = TypeVar("SampleT", bound=AnyRow, covariant=True)


@dataclass(frozen=True)
class Column:
    """One key of one metric."""

    metric: str
    key: str
    label: str
    scale: Scale
    metric_type: str | None = None

    @property
    def direction(self) -> int:
        return 1 if self.scale.higher_is_better else -1

    def value(self, sample: AnyRow) -> float | None:
        score = sample.scores.get(self.metric)
        return score.values.get(self.key) if score else None


class Sheet(Generic[SampleT]):
    """`record` is what `results.yml` has under `tasks.<name>`."""

    def __init__(
        self,
        name: str,
        record: Json,
        rows: Sequence[SampleT],
        read_whole: Callable[[], Iterable[Sample]] | None = None,  # if the rows are summaries
    ) -> None:
        self._read_whole = read_whole
        self.name, self.record, self.rows = name, record, rows
        self.columns = [
            Column(metric, key, label, _scale(scale), about.get("type"))
            for metric, about in record["metrics"].items()
            for key, scale in about["keys"].items()
            for label in [metric if len(about["keys"]) == 1 else f"{metric}.{key}"]
        ]
        self._scored: dict[Column, Floats] = {}
        # This sheet as scored under another rule for unjudged hits.
        self.by_rule: dict[str, Sheet[AnyRow]] = {}
        self._status: dict[str, NDArray[np.str_]] = {}

    @cached_property
    def summaries(self) -> Sequence[AnyRow]:
        """The rows, for repeated passes. If they are on disk, only their summaries are loaded."""
        if isinstance(self.rows, list):
            return self.rows
        return [msgspec.convert(row, SampleSummary, from_attributes=True) for row in self.rows]

    @cached_property
    def groups(self) -> Groups:
        return numbered(row.group for row in self.summaries)

    @property
    def alpha(self) -> float:
        """The level of the tests that decide. A run that could stop early has a stricter one."""
        return float(self.record.get("alpha", 2 * TAIL))

    @cached_property
    def hits(self) -> list[Hits]:
        """One for each row. Summaries have no rankings, so those are read when first needed."""
        return list(map(Hits.of, self.whole_samples()))

    @cached_property
    def answers_hash(self) -> str:
        """Of what a judge sees of this run. It stays when the run is moved, or scored again."""
        seen = (
            (row.id, row.run, row.query, row.answer, row.contexts) for row in self.whole_samples()
        )
        return digest(sorted(digest(*parts).hex() for parts in seen)).hex()

    @cached_property
    def mean_context(self) -> Json:
        """Its `chunks` and `words`. Without chunking, each document counts as one chunk."""
        chunks = self.record["chunks"]
        return dict(chunks["context"]) if chunks else context_size(self.whole_samples())

    def whole_samples(self) -> Iterable[Sample]:
        return self._read_whole() if self._read_whole else cast(Sequence[Sample], self.rows)

    def with_values(self, values: Mapping[Column, Floats]) -> Self:
        """A copy in which these columns have other values. Its rows keep their own."""
        changed = copy.copy(self)
        changed._scored, changed.by_rule = self._scored | dict(values), {}
        return changed

    def with_field(self, field: str, values: Iterable[object]) -> "Sheet[SampleT]":
        """A copy whose rows have one more metadata field."""
        rows = list(map(copy.copy, self.rows))
        for row, value in zip(rows, values, strict=True):
            row.metadata = row.metadata | {field: value}
        return Sheet(self.name, self.record, rows, self._read_whole)

    def column(self, name: str) -> Column:
        """The score that a user calls `metric.key`, or `metric` for its first key."""
        metric, key = split_name(name, self.record["metrics"])
        own = {column.key: column for column in self.columns if column.metric == metric}
        if key is not None and key not in own:
            raise JobError(f"{metric} has no key '{key}'; {suggestion(key, own)}")
        return own[key or next(iter(own))]

    def find(self, other: Column) -> Column | None:
        """This sheet's column for another sheet's, if it measures on the same scale."""
        alike = (own for own in self.columns if (own.metric, own.key) == (other.metric, other.key))
        return next((own for own in alike if own.scale == other.scale), None)

    def scored(self, column: Column) -> Floats:
        """NaN where a sample has no value."""
        if column not in self._scored:
            metric, key = column.metric, column.key
            values = [row.scores[metric].values.get(key, math.nan) for row in self.summaries]
            self._scored[column] = np.array(values, dtype=np.float64)
        return self._scored[column]

    def counted(self, column: Column) -> Floats:
        """The values behind the figure. Under `unscored: worst`, unscored samples count as worst."""
        values = self.scored(column)
        if self.record["metrics"][column.metric]["unscored"] == "exclude" or np.isnan(values).all():
            return values
        # A scored sample may lack a key that does not apply to it, which is no failure.
        return np.where(self._statuses(column.metric) == "scored", values, column.scale.worst)

    def failed(self, metric: str) -> Mask:
        failures: Mask = self._statuses(metric) == "failed"
        return failures

    def figure(self, column: Column, among: Mask | None = None, tail: float = TAIL) -> Json:
        """A score's `value` and `stats`."""
        among = np.ones(len(self.rows), np.bool_) if among is None else among
        count, failed = int(among.sum()), int(self.failed(column.metric)[among].sum())
        scored = int((among & ~np.isnan(self.scored(column))).sum())
        values = self.counted(column)
        used = among & ~np.isnan(values) & (scored > 0)
        result = estimate(values[used], self.groups[used], column.scale, tail)
        return {
            "value": result.value,
            "stats": {
                "count": count,
                "scored": scored,
                "skipped": count - scored - failed,
                "failed": failed,
                "stddev": result.stddev,
                "stderr": result.stderr,
                "ci95": result.ci95 and list(result.ci95),
            },
        }

    def slices(self, field: str) -> dict[str, Mask]:
        """The samples that have each value of a metadata field."""
        masks = {}
        # The task's own fields were checked on all its queries, and a run may have stopped early.
        is_known = field in self.record["slices"]
        for value, positions in slice_positions(self.summaries, field, is_known).items():
            masks[value] = np.zeros(len(self.rows), np.bool_)
            masks[value][positions] = True
        return masks

    def where(self, wanted: Mapping[str, object]) -> Mask:
        return np.array([is_in_slice(row, wanted) for row in self.summaries], dtype=np.bool_)

    def _statuses(self, metric: str) -> NDArray[np.str_]:
        if metric not in self._status:
            self._status[metric] = np.array([row.scores[metric].status for row in self.summaries])
        return self._status[metric]


def numbered(names: Iterable[str]) -> Groups:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.intp)


def split_name(name: str, metrics: Iterable[str]) -> tuple[str, str | None]:
    """A score's metric and key. Both may have dots of their own."""
    for metric in sorted(metrics, key=len, reverse=True):
        if name == metric or name.startswith(f"{metric}."):
            return metric, name[len(metric) + 1 :] or None
    raise JobError(f"the task has no metric '{name}'; {suggestion(name, metrics)}")


def slice_names(value: object) -> list[str]:
    """A list, such as of tags, puts its sample in the slice of each item."""
    if isinstance(value, list):
        return [*dict.fromkeys(name for item in value for name in slice_names(item))] or [NO_VALUE]
    if isinstance(value, bool):
        return [str(value).lower()]
    return [NO_VALUE if value is None else str(value).strip() or NO_VALUE]


def is_in_slice(row: AnyRow, wanted: Mapping[str, object]) -> bool:
    return all(
        slice_names(value)[0] in slice_names(row.metadata.get(field))
        for field, value in wanted.items()
    )


def slice_positions(
    rows: Sequence[AnyRow], field: str, is_known: bool = False
) -> dict[str, list[int]]:
    positions: defaultdict[str, list[int]] = defaultdict(list)
    for position, row in enumerate(rows):
        for name in slice_names(row.metadata.get(field)):
            positions[name].append(position)
    if list(positions) == [NO_VALUE] and not is_known:
        known = {name for row in rows for name in row.metadata} - {field}
        hint = suggestion(field, known) if known else "the samples have no metadata"
        raise JobError(f"no sample has the metadata field '{field}'; {hint}")
    if len(positions) > MAX_SLICES:
        limit = f"a slice field may have {MAX_SLICES}"
        raise JobError(f"'{field}' has {len(positions):,} values; {limit}")
    return dict(sorted(positions.items()))


def _scale(record: Json) -> Scale:
    low, high = record["range"]
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    return Scale(low, high, record["higher_is_better"], record["total"])


def context_size(samples: Iterable[Sample]) -> Json:
    contexts = (sample.contexts for sample in samples if sample.passages is not None)
    sizes = [(len(texts), len(word_starts(" ".join(texts)))) for texts in contexts]
    chunks, words = np.mean(sizes or [(0, 0)], axis=0).round(1).tolist()
    return {"chunks": chunks, "words": words}

"""Divides samples by every metadata field, for the page's slices and filters."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from harness.analysis.sheet import MAX_SLICES, NO_VALUE, AnyRow, Column, Sheet, slice_names
from harness.analysis.theme_scores import Theme, scored_themes
from harness.core.records import Json, Sample
from harness.report.scores import TaskScores, shown_figure

_MAX_FIGURES = 20_000  # of a task: each is one score of one run on one slice
_MAX_FIELDS = 30
_MAX_VALUES = 50
_MAX_NUMBERS = 12
_QUARTILES = (0, 0.25, 0.5, 0.75, 1)
_OTHERS = "(all others)"


@dataclass(frozen=True)
class Facet:
    """A field's values. Numbers with many values go in quartiles, and rare values go together."""

    field: str
    values: dict[str, int]  # each value's position
    edges: list[float]

    def of(self, sample: AnyRow) -> list[int]:
        names = _names(sample.metadata.get(self.field), self.edges)
        found = {self.values.get(name, self.values.get(_OTHERS)) for name in names}
        return [position for position in found if position is not None]

    def data(self) -> Json:
        is_numeric = all(
            _numbers_first(name)[0] < math.inf for name in self.values.keys() - {NO_VALUE}
        )
        return {"field": self.field, "values": list(self.values), "ordered": is_numeric}


def _facets(samples: Sequence[AnyRow], named: Sequence[str]) -> list[Facet]:
    """The task's own `slices` come first."""
    found = []
    for field in dict.fromkeys([*named, *(name for row in samples for name in row.metadata)]):
        values = [sample.metadata.get(field) for sample in samples]
        numbers = [float(value) for value in values if _is_number(value)]
        edges = []
        if len(set(numbers)) > _MAX_NUMBERS and field not in named:
            edges = np.unique(np.quantile(numbers, _QUARTILES, method="lower")).tolist()
        counts = Counter(name for value in values for name in _names(value, edges))
        if len(counts) < 2 or (len(counts) > _MAX_NUMBERS and max(counts.values()) == 1):
            continue  # all samples have the same value, or each has its own
        most = MAX_SLICES if field in named else _MAX_VALUES
        kept = sorted((name for name, _ in counts.most_common(most)), key=_numbers_first)
        kept += [_OTHERS] if len(counts) > most else []
        found.append(Facet(field, {name: index for index, name in enumerate(kept)}, edges))
        if len(found) == _MAX_FIELDS:
            break
    return found


class Slices:
    """A task's facets, and the figures of their values."""

    def __init__(self, task: TaskScores) -> None:
        record, self._task, self._columns = task.latest.record, task, task.columns
        named = [*filter(None, [record.get("themes")]), *record["slices"]]
        self.facets, self.left_out = _facets(task.latest.summaries, named), []
        if self._count() > _MAX_FIGURES:
            self._columns = task.leads
            self.left_out.append("only each metric's main score is sliced")
        fields = len(self.facets)
        while self._count() > _MAX_FIGURES and self.facets[1:]:
            self.facets.pop()
        if len(self.facets) < fields:
            self.left_out.append(f"only {len(self.facets)} of {fields} fields are shown")

    def figures(self) -> Iterator[list[Json | None]]:
        """For each facet and run: `figures[column][value]`, and the themes that are surely worse."""
        for facet in self.facets:
            yield [self._of_run(facet, sheet) if sheet else None for sheet in self._task.sheets]

    def _of_run(self, facet: Facet, sheet: Sheet[Sample]) -> Json:
        masks = np.zeros((len(facet.values), len(sheet.rows)), np.bool_)
        for position, sample in enumerate(sheet.summaries):
            masks[facet.of(sample), position] = True
        figures = [
            [shown_figure(sheet, column, among) for among in masks]
            if column in self._columns
            else None
            for column in self._task.columns
        ]
        main = facet.field == sheet.record.get("themes") and sheet.find(self._task.main)
        worse = [theme.name for theme in worse_themes(sheet, main)] if main else []
        return {"figures": figures, "worse": worse}

    def _count(self) -> int:
        values = sum(len(facet.values) for facet in self.facets)
        return values * len(self._columns) * len(self._task.sheets)


def worse_themes(sheet: Sheet[Sample], column: Column) -> list[Theme]:
    """As `harness themes` marks them."""
    questions, field = defaultdict(list), sheet.record.get("themes")
    for row in sheet.summaries if field else ():
        if name := row.metadata.get(field or ""):
            questions[name].append(row.query)
    return (
        [own for own in scored_themes(sheet, column, questions) if own.worse] if questions else []
    )


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and abs(value) < 1e300  # larger ones would overflow


def _names(value: object, edges: list[float]) -> list[str]:
    if edges[1:] and _is_number(value):
        upper = int(np.clip(np.searchsorted(edges, value), 1, len(edges) - 1))
        return [f"{edges[upper - 1]:.15g} {'≤' if upper == 1 else '<'} x ≤ {edges[upper]:.15g}"]
    return [name[:200] for name in slice_names(value)]


def _numbers_first(name: str) -> tuple[float, str]:
    try:
        return float(name.split()[0]), name
    except (ValueError, IndexError):
        return math.inf, name

"""The data behind the page's view of scores: what each means, its figures, and its differences."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

from harness.analysis.comparison import Candidate, Difference
from harness.analysis.decision import primary_of
from harness.analysis.preference import even_score
from harness.analysis.rescoring import is_judged_share
from harness.analysis.settings import CONTENTS, worth_naming
from harness.analysis.sheet import Column, Mask, Sheet
from harness.analysis.stored import Run
from harness.core.display import one_line
from harness.core.figures import figure, interval, p_value, signed
from harness.core.records import Json, Sample
from harness.core.thresholds import PASS
from harness.plugin.catalogue import stored_meanings

_PASS_MEANING = "The share of the samples that meet the job's threshold."


class TaskScores:
    """One task in several runs, of which some may lack it, or some of its scores."""

    def __init__(self, name: str, runs: Sequence[Run[Sample]]) -> None:
        self.name, self.runs = name, runs
        self.sheets = [run.sheets.get(name) for run in runs]
        # Where runs differ in what they name, the last decides: it is the candidate.
        self.latest = [sheet for sheet in self.sheets if sheet][-1]
        self._owners: dict[Column, Sheet[Sample]] = {}
        for sheet in filter(None, [self.latest, *self.sheets]):
            known = {(own.metric, own.key, own.scale) for own in self._owners}
            new = (own for own in sheet.columns if (own.metric, own.key, own.scale) not in known)
            self._owners |= dict.fromkeys(new, sheet)
        self.columns = list(self._owners)
        # As in a verdict: without a primary score, the first that all the runs have.
        shared = (
            own for own in self.columns if all(sheet.find(own) for sheet in self.sheets if sheet)
        )
        primary = primary_of(self.latest)
        self.main = primary.column if primary else next(shared, self.columns[0])

    @cached_property
    def leads(self) -> list[Column]:
        """For each metric the key that stands for it: the primary one, or else its first."""
        by_metric = {column.metric: column for column in [*reversed(self.columns), self.main]}
        return [column for column in self.columns if by_metric[column.metric] is column]

    def data(self) -> Json:
        labels, columns = Counter[str](), []
        for column in self.columns:
            labels[column.label] += 1
            columns.append({
                "label": column.label + " (another scale)" * (labels[column.label] - 1),
                "metric": column.metric,
                "key": column.key,
                "lead": column in self.leads,
                "higher": column.scale.higher_is_better,
                "quality": is_of_quality(column),
                "share": (column.scale.low, column.scale.high) == (0, 1) and column.scale.total != "sum",
                "meaning": meaning_of(self._owners[column], column),
                "figures": [shown_figure(sheet, column) for sheet in self.sheets],
            })  # fmt: skip
        main, is_primary = self.columns.index(self.main), bool(self.latest.record.get("primary"))
        return {"name": self.name, "columns": columns, "main": main, "primary": is_primary}


def is_of_quality(column: Column) -> bool:
    return not is_judged_share(column.key, column.metric_type)


def meaning_of(sheet: Sheet[Sample], column: Column) -> str:
    """What the score measures, and which way is good."""
    found = stored_meanings(column.metric, sheet.record["metrics"][column.metric])
    general = _PASS_MEANING if column.key == PASS else found["summary"]
    way = f"{'Higher' if column.scale.higher_is_better else 'Lower'} is better."
    return (
        f"{found['key_summaries'].get(column.key, general)} {way * is_of_quality(column)}".strip()
    )


def shown_figure(
    sheet: Sheet[Sample] | None, column: Column, among: Mask | None = None
) -> Json | None:
    if not (sheet and (own := sheet.find(column))):
        return None
    score = sheet.figure(own, among)
    value, stats = score["value"], score["stats"]
    if value is None:
        return None
    counts = {state: stats[state] for state in ("count", "scored", "skipped", "failed")}
    texts = {"text": figure(value), "interval": interval(stats["ci95"])}
    return {"value": value, "ci95": stats["ci95"], **texts, **counts}


def pair_data(candidate: Candidate, run: Run[Sample], tasks: Sequence[TaskScores]) -> Json:
    """A task's `differences` are by the position of their column."""
    found = {}
    for task in (task for task in tasks if task.name in candidate.verdicts):
        sheet = run.sheets[task.name]
        places = {
            (column.metric, column.key): (position, own)
            for position, column in enumerate(task.columns)
            if (own := sheet.find(column))
        }
        differences, slices = dict[int, Json](), []
        for row in (row for row in candidate.differences if row.task == task.name):
            position, column = places[row.metric, row.score]
            if not row.slice:
                differences[position] = _difference(row) | {"even": even_score(sheet, column)}
                if row.primary and row.ci95 and "stopped_early" in sheet.record:
                    differences[position]["interval"] += f" ({1 - sheet.alpha:.1%})"
            elif row.verdict in ("better", "worse") and is_of_quality(column):
                slices += [[position, *where, row.verdict] for where in row.slice.items()]
        verdict = asdict(candidate.verdicts[task.name])
        found[task.name] = {**verdict, "differences": differences, "slices": slices}
    return {"changes": changes(candidate.settings), "tasks": found}


def changes(settings: Mapping[str, Sequence[Any]]) -> list[tuple[str, str]]:
    """Each setting with its change in words. Those of the system under test come first."""

    def described(key: str) -> tuple[str, str]:
        if key.endswith(CONTENTS):
            return key.removesuffix(CONTENTS), "the file was edited"
        return key, " → ".join(map(setting_text, settings[key]))

    keys = worth_naming(settings)
    keys.sort(key=lambda key: not key.startswith(("pipeline.", "target.")))
    return list(map(described, keys))


def setting_text(value: object) -> str:
    return "not set" if value is None else one_line(str(value), 200)


def _difference(row: Difference) -> Json:
    return {
        "verdict": row.verdict,
        "value": row.difference,
        "ci95": row.ci95,
        "text": signed(row.difference),
        "interval": interval(row.ci95, signed),
        "sides": [figure(row.baseline), figure(row.candidate)],
        "counts": [row.wins, row.losses, row.n],
        "p": p_value(row.p_adjusted),
        "detectable": row.detectable and figure(row.detectable),
        "comparable": row.comparable,
    }

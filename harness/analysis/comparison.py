"""Compares runs with a baseline, score by score."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from harness.analysis.decision import Decision, decide, primary_of
from harness.analysis.fairness import changes_in_scoring, coverage_gap, task_warnings
from harness.analysis.pairing import AnySheet, Paired, Pairing
from harness.analysis.rescoring import is_judged_share, measures
from harness.analysis.settings import changed_settings, what_changed
from harness.analysis.sheet import Column
from harness.analysis.stats.paired import ALPHA, holm
from harness.analysis.stored import AnyRun
from harness.analysis.unjudged import Unjudged
from harness.analysis.verdict import Verdict, sentence
from harness.core.errors import JobError
from harness.core.records import Json

_MAX_EXAMPLES = 3


@dataclass(frozen=True)
class QueryChange:
    """One query's score in each run."""

    id: str
    query: str
    baseline: float
    candidate: float


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One score of a candidate against the baseline: an item of `harness compare --json`."""

    task: str
    metric: str
    score: str
    baseline: float
    candidate: float
    difference: float
    ci95: tuple[float, float] | None
    p_value: float
    p_adjusted: float
    n: int
    wins: int
    losses: int
    verdict: Decision
    detectable: float | None
    label: str
    higher_is_better: bool
    largest_losses: tuple[QueryChange, ...] = field(repr=False)
    largest_wins: tuple[QueryChange, ...] = field(repr=False)
    run: str
    slice: dict[str, str] | None
    primary: bool = False
    comparable: bool = True  # false if the runs differ in its judge or its params


@dataclass(frozen=True)
class Candidate:
    """One run against the baseline. `settings` has both values of each setting that differs."""

    name: str
    settings: dict[str, tuple[Any, Any]]
    warnings: tuple[str, ...]
    differences: tuple[Difference, ...]
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # by task
    gates: tuple[Json, ...] = field(default=(), repr=False)  # as the run stored them
    # By task, the slice field of its themes, if they were compared without being asked for.
    themes: dict[str, str] = field(default_factory=dict, repr=False)
    paired: int = field(default=0, repr=False)  # queries that both runs have, with a score or not


@dataclass(eq=False)
class _Test:
    pair: Paired
    slice: dict[str, str] | None = None
    is_primary: bool = False
    alpha: float = ALPHA
    margin: float | None = None
    p_adjusted: float | None = None  # None for the primary score, which is tested alone
    comparisons: int = 1
    is_theme: bool = False
    is_comparable: bool = True

    @property
    def is_of_quality(self) -> bool:
        return not is_judged_share(self.pair.column.key, self.pair.column.metric_type)

    @property
    def decision(self) -> Decision:
        if not self.is_comparable:
            return "undecided"
        return decide(self.pair, self.alpha, self.margin, self.p_adjusted)


class _Task(NamedTuple):
    """One task of one candidate."""

    sheet: AnySheet
    primary: Column | None
    tests: list[_Test]
    warnings: list[str]
    paired: int


def compare_runs(
    baseline: AnyRun,
    runs: Sequence[AnyRun],
    scores: Sequence[str] = (),
    slices: Sequence[str] = (),
    primary: str | None = None,
    by_slice: bool = True,
) -> list[Candidate]:
    """`scores` names those to compare, by default all. `slices` adds to the tasks' own."""
    tested = [_tasks(baseline, run, scores, slices if by_slice else None, primary) for run in runs]
    # Slices are corrected separately, and so are themes, so that neither changes another verdict.
    families: defaultdict[tuple[bool, bool], list[_Test]] = defaultdict(list)
    for test in (test for tasks in tested for task in tasks for test in task.tests):
        if not test.is_primary:
            families[bool(test.slice), test.is_theme].append(test)
    for family in families.values():
        p_values = holm([test.pair.difference.p_value for test in family])
        for test, p_adjusted in zip(family, p_values, strict=True):
            test.p_adjusted, test.comparisons = p_adjusted, len(family)
    return [_candidate(baseline, run, tasks) for run, tasks in zip(runs, tested, strict=True)]


def check_comparable(baseline: AnyRun, candidates: Sequence[Candidate]) -> None:
    for candidate in candidates:
        if not candidate.differences:
            causes = "".join(f"\n  {warning}" for warning in candidate.warnings)
            problem = "share no scored query"
            if candidate.paired:
                problem = f"share queries ({candidate.paired:,}), but no score that can be compared"
            raise JobError(f"{baseline.name} and {candidate.name} {problem}{causes}")


def chosen_columns(run: AnyRun, names: Sequence[str]) -> dict[str, list[Column]]:
    """For each task, the named scores that it has. A name that no task has is refused."""
    chosen = {task: [] if names else sheet.columns for task, sheet in run.sheets.items()}
    for name in names:
        errors = []
        for task, sheet in run.sheets.items():
            try:
                chosen[task] = list(dict.fromkeys([*chosen[task], sheet.column(name)]))
            except JobError as error:
                errors.append(error)
        if len(errors) == len(run.sheets):
            raise JobError(f"{run.name}: {errors[0]}")
    return chosen


def _tasks(
    baseline: AnyRun,
    run: AnyRun,
    scores: Sequence[str],
    slices: Sequence[str] | None,
    primary: str | None,
) -> list[_Task]:
    """Those that both runs have. `primary` replaces a task's own, if the task has that score."""
    columns, tasks = chosen_columns(run, scores), []
    named = chosen_columns(run, [primary]) if primary else {}
    for name in filter(run.sheets.__contains__, baseline.sheets):
        sheet, own = run.sheets[name], primary_of(run.sheets[name])
        chosen = list(dict.fromkeys([*columns[name], *named.get(name, ())]))
        deciding = named[name][0] if named.get(name) else own and own.column
        pairing = Pairing(baseline.sheets[name], sheet)
        warnings = list(task_warnings(pairing))
        task = _Task(sheet, deciding if deciding in chosen else None, [], warnings, pairing.count)
        for column in chosen:
            alpha = sheet.alpha if column == deciding else ALPHA
            if pair := pairing.test(column, alpha=alpha):
                margin = own.margin if own and column == deciding == own.column else None
                task.tests.append(_Test(pair, None, column == deciding, alpha, margin))
            if pairing.count and (gap := coverage_gap(pairing, column, pair)):
                task.warnings.append(f"{column.label} {gap}")
        of_rankings = measures(sheet)
        ranked = [test for test in task.tests if test.pair.column.metric in of_rankings]
        first = min(ranked, key=lambda test: not test.is_primary, default=None)
        if first and (caution := Unjudged(pairing).caution(first.pair)):
            task.warnings.append(f"{first.pair.column.label}: {caution}")
        if chosen and slices is not None:
            task.tests.extend(_slice_tests(pairing, task, chosen, slices))
        scored_differently = {
            metric
            for metric in {test.pair.column.metric for test in task.tests}
            if any(changes_in_scoring(pairing.baseline.record, sheet.record, [metric]))
        }
        for test in task.tests:
            test.is_comparable = test.pair.column.metric not in scored_differently
        if chosen:
            tasks.append(task)
    return tasks


def _slice_tests(
    pairing: Pairing, task: _Task, columns: Sequence[Column], more: Sequence[str]
) -> Iterator[_Test]:
    for name in dict.fromkeys([*task.sheet.record["slices"], *more]):
        for value, among in task.sheet.slices(name).items():
            pairs = (pairing.test(column, among) for column in columns)
            yield from (_Test(pair, {name: value}) for pair in pairs if pair)
    if (themes := task.sheet.record.get("themes")) and themes not in more:
        # Unasked, only the deciding score: with every score there would be hundreds of rows.
        for value, among in task.sheet.slices(themes).items():
            if pair := pairing.test(task.primary or columns[0], among):
                yield _Test(pair, {themes: value}, is_theme=True)


def _candidate(baseline: AnyRun, run: AnyRun, tasks: list[_Task]) -> Candidate:
    warnings = [f"{task.sheet.name}: {warning}" for task in tasks for warning in task.warnings]
    for name in baseline.sheets | run.sheets:
        if name not in baseline.sheets or name not in run.sheets:
            warnings.append(f"{name}: only one of the runs has this task")
    return Candidate(
        run.name,
        changed_settings(baseline.results, run.results),
        tuple(warnings),
        tuple(_difference(run, task.sheet, test) for task in tasks for test in task.tests),
        {task.sheet.name: _verdict(baseline, run, task) for task in tasks},
        tuple(run.results["gates"]),
        {
            task.sheet.name: task.sheet.record["themes"]
            for task in tasks
            if any(test.is_theme for test in task.tests)
        },
        sum(task.paired for task in tasks),
    )


def _verdict(baseline: AnyRun, run: AnyRun, task: _Task) -> Verdict:
    """On the primary score, or without one on the first that both runs have."""
    sheet, overall = task.sheet, [test for test in task.tests if not test.slice]
    overall = [test for test in overall if test.is_primary or test.is_of_quality] or overall
    test = next((test for test in overall if test.is_primary or not task.primary), None)
    cautions, stopped = list(task.warnings), bool(sheet.record.get("stopped_early"))
    worse = [
        own.pair.column.label for own in overall if own is not test and own.decision == "worse"
    ]
    if worse and not (test and test.decision == "worse"):
        others = f" and {len(worse) - _MAX_EXAMPLES} more" * (len(worse) > _MAX_EXAMPLES)
        cautions.insert(0, f"other scores are worse: {', '.join(worse[:_MAX_EXAMPLES])}{others}")
    label = (test.pair.column if test else task.primary or sheet.columns[0]).label
    verdict = Verdict(
        verdict="undecided",
        sentence=f"Undecided: no query has {label} in both runs.",
        score=label,
        stopped_early=stopped,
        cautions=tuple(cautions),
    )
    if not test:
        return verdict
    pair = test.pair
    if not test.is_comparable:
        return replace(
            verdict,
            sentence=f"Undecided: {label} is scored differently in the two runs, so they cannot be compared.",
            cautions=tuple(task.warnings),
        )
    if test.comparisons > 1 and test.decision == "undecided":
        cautions.append(
            f"{label} decides, and needs stronger evidence as one of {test.comparisons} comparisons. "
            "Name a `primary` score in the task, and that one is tested alone"
        )
    text = sentence(
        pair,
        test.decision,
        margin=test.margin,
        cause=what_changed(baseline.results, run.results, pair.column.metric_type),
        stopped_at=test.alpha if stopped and test.is_primary else None,
        comparisons=test.comparisons,
    )
    return replace(
        verdict,
        verdict=test.decision,
        sentence=text,
        difference=pair.difference.value,
        ci95=pair.difference.ci95,
        n=len(pair.rows),
        cautions=tuple(cautions),
    )


def _difference(run: AnyRun, sheet: AnySheet, test: _Test) -> Difference:
    pair, gains = test.pair, test.pair.gains
    order = np.argsort(gains, kind="stable")

    def largest(sign: int) -> Iterator[QueryChange]:
        for index in order[::-sign][:_MAX_EXAMPLES].tolist():
            if gains[index] * sign > 0:
                row = sheet.rows[int(pair.rows[index])]
                before, after = float(pair.before[index]), float(pair.after[index])
                yield QueryChange(row.id, row.query, before, after)

    return Difference(
        task=sheet.name,
        metric=pair.column.metric,
        score=pair.column.key,
        baseline=pair.baseline,
        candidate=pair.candidate,
        difference=pair.difference.value,
        ci95=pair.difference.ci95,
        p_value=pair.difference.p_value,
        p_adjusted=pair.difference.p_value if test.p_adjusted is None else test.p_adjusted,
        n=len(gains),
        wins=int((gains > 0).sum()),
        losses=int((gains < 0).sum()),
        verdict=test.decision,
        detectable=_detectable(pair, test.comparisons),
        label=pair.column.label,
        higher_is_better=pair.column.scale.higher_is_better,
        largest_losses=tuple(largest(-1)),
        largest_wins=tuple(largest(1)),
        run=run.name,
        slice=test.slice,
        primary=test.is_primary,
        comparable=test.is_comparable,
    )


def _detectable(pair: Paired, family_size: int) -> float | None:
    """None if these queries would not even find the largest difference that there can be."""
    smallest, scale = pair.difference.detectable(family_size), pair.column.scale
    largest = (scale.high - scale.low) * (len(pair.rows) if scale.total == "sum" else 1)
    return smallest if smallest is not None and smallest <= largest else None

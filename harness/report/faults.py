"""What the page's summary says about where the samples fail."""

from collections import Counter
from typing import NamedTuple

from harness.analysis.diagnosis import CAUSES, advice, diagnosis_record
from harness.analysis.ranking import ranked_by
from harness.analysis.stored import Run
from harness.core.figures import counted, figure
from harness.core.records import Sample
from harness.report.facets import worse_themes
from harness.report.lineup import Line, Lineup

_LARGEST = 3
_FAULTS = [cause for cause in CAUSES if cause not in ("fine", "unknown")]


class _Cause(NamedTuple):
    samples: int
    growth: float  # of its share of the samples
    line: Line


def headline(run: Run[Sample]) -> str:
    counts = _counts(run)
    faults = {cause: counts[cause] for cause in _FAULTS if counts[cause]}
    every = counted(counts.total(), "sample")
    if not faults and counts["fine"] > counts["unknown"]:
        return f"{counts['fine']:,} of {every} are fine, and no fault was found."
    if not faults:
        sheet, *others = run.sheets.values()
        column = ranked_by(sheet).column
        score = f"{column.label} is {figure(sheet.figure(column)['value'])}"
        return f"The run is complete, with {every}." if others else f"{score}, on {every}."
    cause = max(faults, key=faults.__getitem__)
    extent = f"in {faults[cause]:,} of them" if len(faults) > 1 else "in each case"
    return (
        f"The system falls short on {sum(faults.values()):,} of {every}; {extent}, {CAUSES[cause]}."
    )


def causes(lineup: Lineup) -> list[Line]:
    """The largest first, but before them the one that grew most, which may explain a drop."""
    every = (_cause(lineup, run, cause) for run in lineup.subjects for cause in _FAULTS)
    found = sorted(filter(None, every), key=lambda cause: -cause.samples)
    most = max((cause.growth for cause in found), default=0)
    found.sort(key=lambda cause: cause.growth < most)
    return [cause.line for cause in found[:_LARGEST]]


def themes(lineup: Lineup) -> list[Line]:
    """Those that are surely worse than the other questions."""
    lines = []
    for run, task in lineup.subject_tasks:
        sheet = run.sheets[task]
        column = ranked_by(sheet).column
        for theme in worse_themes(sheet, column):
            state = {"field": sheet.record["themes"], "slice": theme.name, "score": column.label}
            link = lineup.link("samples", run, task, **state, sort="worst")
            detail = (
                f"{column.label} is {figure(theme.value)}, and {figure(theme.others)} on the rest"
            )
            size = sum(row.metadata[state["field"]] == theme.name for row in sheet.summaries)
            lines.append(Line(theme.name, lineup.where(run, task), link, "", f"{size:,}", detail))
    return lines[:_LARGEST]


def unexplained(lineup: Lineup) -> Line | None:
    found = diagnosis_record(
        [own for run, task in lineup.subject_tasks for own in run.diagnoses[task]]
    )
    if not (count := found["counts"]["unknown"]):
        return None
    parts = [f"{counted(count, 'sample')} could not be diagnosed", advice(found["needs"], count)]
    link = lineup.link("samples", *lineup.subject_tasks[0], sort="worst")
    return Line(f"{'; '.join(filter(None, parts))}.", link=link)


def _cause(lineup: Lineup, run: Run[Sample], cause: str) -> _Cause | None:
    counts, growth = _counts(run), 0.0
    if not counts[cause]:
        return None
    detail = f"of {counted(counts.total(), 'sample')}"
    if lineup.is_comparison and lineup.runs[0].sheets.keys() == run.sheets.keys():
        before = _counts(lineup.runs[0])
        detail += f"; the baseline had {before[cause]:,}"
        detail += f" of {before.total():,}" if before.total() != counts.total() else ""
        growth = max(counts[cause] / counts.total() - before[cause] / before.total(), 0)
    tasks = [
        Line(f"{task} {count:,}", link=lineup.link("samples", run, task, show=cause))
        for task, found in run.diagnoses.items()
        if (count := sum(own.cause == cause for own in found))
    ]
    where = run.name if len(lineup.subjects) > 1 else ""
    link, parts = (None, tasks) if len(run.sheets) > 1 else (tasks[0].link, [])
    line = Line(CAUSES[cause].capitalize(), where, link, "", f"{counts[cause]:,}", detail, parts)
    return _Cause(counts[cause], growth, line)


def _counts(run: Run[Sample]) -> Counter[str]:
    """Not the stored counts, since a link must lead to as many samples as it says."""
    return Counter(own.cause for found in run.diagnoses.values() for own in found)

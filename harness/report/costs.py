"""The page's tables of costs, and the ranking of a sweep."""

from collections.abc import Sequence

from harness.analysis.cost import (
    PURPOSES,
    amount_of,
    running_1000,
    stage_amount,
    stages_of,
    total,
    uncached,
)
from harness.analysis.ranking import cost_parts
from harness.analysis.stored import Run
from harness.core.display import Table
from harness.core.records import Json, Sample
from harness.report.lineup import Line, Lineup
from harness.report.ranking import cost_cells, cost_text, variant_state

_HEADINGS = ("To run 1,000 queries", "To index", "To judge")


def rankings(lineup: Lineup) -> dict[str, list[Json]]:
    """By task, the entries of matrix.yml. An earlier release's lack the parts of their cost."""
    runs, found = {run.name: run for run in lineup.runs}, {}
    failing = {
        run.name for run in lineup.runs for gate in run.results["gates"] if not gate["holds"]
    }
    for task, entries in (lineup.matrix or {}).get("ranking", {}).items():
        cells = [cost_cells(entry | cost_parts(runs[entry["variant"]], task)) for entry in entries]
        sizes = [
            f"{runs[own['variant']].sheets[task].mean_context['words']:,.0f}" for own in entries
        ]
        if len(set(sizes)) > 1:
            cells = [{"context words": size} | own for size, own in zip(sizes, cells, strict=True)]
        used = [heading for heading in cells[0] if any(own[heading] for own in cells)]
        found[task] = [
            entry
            | {"state": variant_state(entry), "fails_gate": entry["variant"] in failing}
            | {"costs": {name: own[name] for name in used}}
            for entry, own in zip(entries, cells, strict=True)
        ]
    return found


def tables(task: str, every: Sequence[Run[Sample]]) -> tuple[Table, Table] | None:
    """What the task costs in each run, and the stages behind that. None if it calls no model."""
    totals, stages, runs = [], [], [run for run in every if task in run.sheets]
    for run in runs:
        usage, name = run.results["usage"], run.name * (len(every) > 1)
        own = stages_of(usage, task)
        parts = [cost_text(uncached(usage, task, purpose)) for purpose in (*PURPOSES, None)]
        each = cost_text(running_1000(usage, [run.sheets[task]]))
        totals.append([name, each, *parts, _spent(own) or "nothing" * bool(own)])
        stages += [[name, stage["stage"], stage["model"], *_stage_cells(stage)] for stage in own]
    if not any(any(row[1:]) for row in totals):
        return None
    headers = ["to run 1,000 queries", "to run these queries", "to index", "to judge", "in all"]
    details = [
        "calls",
        "shared with another task",
        "from the cache",
        "tokens",
        "cost",
        "paid in this run",
        "seconds",
    ]
    return (
        Table(["run", *headers, "paid in this run"], totals).without_empty_columns(),
        Table(["run", "stage", "model", *details], stages, labels=3).without_empty_columns(),
    )


def summary(lineup: Lineup) -> list[Line]:
    """With an empty cache. In a comparison of two runs, the baseline's come first."""
    is_pair = lineup.is_comparison and len(lineup.runs) == 2
    runs, lines = lineup.runs if is_pair else lineup.subjects[:1], []
    for name, *amounts in zip(_HEADINGS, *map(_of_run, runs), strict=True):
        if name == "To judge" and any("scored_again" in run.results for run in runs):
            amounts = amounts[-1:]  # such a run counts only the metrics that it scored itself
            name += " the new scores" * ("scored_again" in runs[-1].results)
        if any(texts := list(map(cost_text, amounts))):
            lines.append(
                Line(name, value=" → ".join(dict.fromkeys(text or "$0.00" for text in texts)))
            )
    payers = lineup.runs if lineup.matrix else runs[-1:]
    paid = _spent([stage for run in payers for stage in run.results["usage"]["stages"]])
    name = "Paid for all variants" if lineup.matrix else "Paid in this run"
    return lines and [*lines, Line(name, value=paid or "nothing")]


def _of_run(run: Run[Sample]) -> list[Json]:
    """An amount for each of `_HEADINGS`. The totals count a call that tasks share once."""
    usage = run.results["usage"]
    totals = (
        total([uncached(usage, task, purpose, alone=False) for task in run.sheets])
        for purpose in ("indexing", "judging")
    )
    return [running_1000(usage, list(run.sheets.values())), *totals]


def _stage_cells(stage: Json) -> list[str]:
    whole, shared = stage_amount(stage), stage.get("shared", {}).get("calls", 0)
    counts = (stage["uncached"]["calls"] + shared, shared, stage["cache_hits"], whole["tokens"])
    seconds = f"{stage['duration_s']:,.1f}" if stage["calls"] else ""
    price = "" if whole["cost_usd"] is None else cost_text(whole)
    return [*(f"{count:,}" if count else "" for count in counts), price, _spent([stage]), seconds]


def _spent(stages: Sequence[Json]) -> str:
    amounts = list(map(amount_of, stages))
    priced = total([amount for amount in amounts if amount["cost_usd"] is not None])
    others = total([amount for amount in amounts if amount["cost_usd"] is None])
    return " and ".join(filter(None, map(cost_text, (priced, others))))

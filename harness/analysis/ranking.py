"""Ranks the variants of a matrix by quality, latency and cost."""

from collections.abc import Mapping, Sequence

import numpy as np

from harness.analysis.cost import running_1000, stages_of, uncached
from harness.analysis.decision import Deciding, decide, primary_of
from harness.analysis.pairing import AnySheet, Pairing
from harness.analysis.stats.paired import TIE, holm
from harness.analysis.stored import Run
from harness.core.records import Json, Sample

MIN_SHARE = 0.9
_NO_SCORE: Json = {"value": None, "stats": {"ci95": None, "scored": 0}}


def ranked_by(sheet: AnySheet) -> Deciding:
    return primary_of(sheet) or Deciding(sheet.columns[0])


def ranking(task: str, runs: Sequence[Run[Sample]]) -> list[Json]:
    """Best first. A run that lacks scores, or was dropped from a race, is listed last, unranked."""
    column, margin = ranked_by(runs[0].sheets[task])
    entries: list[Json] = []
    for run in runs:
        sheet = run.sheets[task]
        own = sheet.find(column)
        score = sheet.figure(own) if own else _NO_SCORE
        early, usage = sheet.record.get("stopped_early", {}), run.results["usage"]
        entries.append(
            {
                "variant": run.name,
                "score": column.label,
                "value": score["value"],
                "ci95": score["stats"]["ci95"],
                "scored": score["stats"]["scored"],
                "complete": sheet.record["complete"] and score["value"] is not None,
                "latency_ms": latency(run, task),
                **uncached(usage, task),
                **cost_parts(run, task),
                "ranks": {},
                "as_good_as_best": None,
                "p_adjusted": None,
            }
            | (
                {"as_good_as_best": False, "dropped_after": early["queries"]}
                if "behind" in early
                else {}
            )
        )
    most = max(entry["scored"] for entry in entries)
    raced_to_the_end = [entry for entry in entries if "dropped_after" not in entry]
    for entry in raced_to_the_end:
        # A variant must not win by refusing the hard queries, which leaves them unscored.
        entry["complete"] = entry["complete"] and entry["scored"] >= MIN_SHARE * most
    ranked = [entry for entry in raced_to_the_end if entry["complete"]]
    aims = {"quality": "value", "latency": "latency_ms", "cost": "cost_usd"}
    for aim, key in aims.items():
        direction = column.direction if aim == "quality" else -1
        known = [entry for entry in ranked if entry[key] is not None]
        for entry in known:
            ahead = sum(direction * (other[key] - entry[key]) > TIE for other in known)
            entry["ranks"][aim] = 1 + ahead
    last, order = len(entries) + 1, ("quality", "cost", "latency")
    entries.sort(key=lambda entry: -entry.get("dropped_after", 0))
    entries.sort(key=lambda entry: [entry["ranks"].get(aim, last) for aim in order])
    if ranked:
        sheets = {run.name: run.sheets[task] for run in runs}
        _mark_ties(entries[: len(ranked)], sheets, Deciding(column, margin))
    return entries


def cost_parts(run: Run[Sample], task: str) -> Json:
    usage = run.results["usage"]
    return {
        "running_1000": running_1000(usage, [run.sheets[task]]),
        "indexing": uncached(usage, task, "indexing"),
        "judging": uncached(usage, task, "judging"),
    }


def _mark_ties(entries: list[Json], sheets: Mapping[str, AnySheet], by: Deciding) -> None:
    best, *others = entries
    best["as_good_as_best"] = True
    sheet, *rivals = (sheets[entry["variant"]] for entry in entries)
    column = sheet.column(by.column.label)
    pairs = [Pairing(rival, sheet).test(column, as_rivals=True) for rival in rivals]
    adjusted = holm([pair.difference.p_value if pair else 1 for pair in pairs])
    for entry, pair, p_adjusted in zip(others, pairs, adjusted, strict=True):
        if pair:
            behind = decide(pair, margin=by.margin, p_value=p_adjusted) == "better"
            entry |= {"as_good_as_best": not behind, "p_adjusted": p_adjusted}


def latency(run: Run[Sample], task: str) -> float | None:
    """The sum of the medians of the steps that a query waits for."""
    stages = stages_of(run.results["usage"], task)
    waits = (stage["latency_ms"] for stage in stages if stage["stage"] in ("search", "reranking"))
    medians = [wait["p50"] for wait in waits if wait]
    if times := [row.latency_ms for row in run.sheets[task].rows if row.latency_ms is not None]:
        medians.append(float(np.median(times)))
    return round(sum(medians), 1) if medians else None

"""The numbers behind the page's charts. charts.js draws them."""

import math
from collections.abc import Sequence

import numpy as np

from harness.analysis.cost import running_1000
from harness.analysis.ranking import latency
from harness.analysis.sheet import Column, Sheet
from harness.analysis.stats.estimates import estimate
from harness.core.figures import dollars
from harness.core.metrics import Scale
from harness.core.records import Json, Sample
from harness.report.scores import TaskScores, shown_figure

_BINS = 10
_DEPTHS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)
_COSTS = {
    "cost_usd": "Cost of running 1,000 queries, in US dollars",
    "tokens": "Tokens for 1,000 queries",
    "words": "Words in the mean context",
    "latency": "Latency in milliseconds",
}


def histogram(column: Column, sheets: Sequence[Sheet[Sample] | None]) -> Json | None:
    """Each run's counts over the same bins, whose edges are round numbers."""
    runs = [run.scored(own) if run and (own := run.find(column)) else np.empty(0) for run in sheets]
    runs = [values[~np.isnan(values)] for values in runs]
    if not len(every := np.concatenate(runs)):
        return None
    low = column.scale.low if math.isfinite(column.scale.low) else float(every.min())
    high = column.scale.high if math.isfinite(column.scale.high) else float(every.max())
    least = (high / _BINS - low / _BINS) or abs(low) / _BINS or 1 / _BINS
    unit = 10.0 ** math.floor(math.log10(least))
    width = next(unit * step for step in (1, 2, 5, 10) if unit * step >= least * (1 - 1e-9))
    # Without the 1e-9, a rounding error would put 0.3 in the bin from 0.2 to 0.3.
    first = math.floor(low / width + 1e-9)
    count = max(math.ceil(high / width - 1e-9) - first, 1)
    bins = [np.clip(values / width - first + 1e-9, 0, count - 1).astype(int) for values in runs]
    return {
        "edges": [(first + step) * width for step in range(count + 1)],
        "counts": [np.bincount(own, minlength=count).tolist() for own in bins],
    }


def quality_and_cost(task: TaskScores) -> Json | None:
    """The cost is the first of `_COSTS` that is known for every run, and not the same for all."""
    points = []
    for run, sheet in zip(task.runs, task.sheets, strict=True):
        if sheet and (score := shown_figure(sheet, task.main)):
            spent = running_1000(run.results["usage"], [sheet])
            own = {"words": sheet.mean_context["words"], "latency": latency(run, task.name)}
            points.append({"run": run.name, **score, **spent, **own})
    amounts = {unit: {point[unit] for point in points} for unit in _COSTS}
    known = [unit for unit, own in amounts.items() if None not in own and any(own)]
    unit = min(known, key=lambda unit: len(amounts[unit]) < 2, default=None)
    if len(points) < 2 or not unit:
        return None
    for point in points:
        amount = point["cost"] = point[unit]
        point["costText"] = dollars(amount) if unit == "cost_usd" else f"{amount:,.0f}"
    return {"title": _COSTS[unit], "points": points}


def recall_curve(sheet: Sheet[Sample]) -> list[Json]:
    """Recall of the labelled documents at each depth."""
    found, last = {}, 0  # by sample, the rank of each relevant document; infinite if it is missing
    for position, sample in enumerate(sheet.rows):
        relevant = [document for document, grade in sample.qrels.items() if grade > 0]
        if relevant and sample.passages is not None:
            ranks = {document: float(rank) for rank, document in enumerate(sample.ranking, 1)}
            found[position] = [ranks.get(document, math.inf) for document in relevant]
            last = max(last, len(ranks))
    points: list[Json] = []
    for depth in [*(depth for depth in _DEPTHS if depth < last), last] if last else ():
        recalls = np.array(
            [sum(rank <= depth for rank in own) / len(own) for own in found.values()]
        )
        recall = estimate(recalls, sheet.groups[list(found)], Scale(0, 1))
        points.append({"depth": depth, "value": recall.value, "ci95": recall.ci95})
    return points

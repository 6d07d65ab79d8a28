"""Results as text for a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

Json = dict[str, Any]


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], labels: int) -> str:
    """The first `labels` columns are words; the others are figures."""
    body = list(rows)
    alignment = ["left"] * labels + ["right"] * (len(headers) - labels)
    return tabulate(body, headers, disable_numparse=True, colalign=alignment if body else None)


def closing(results: Json) -> str:
    parts = [part for task in results["tasks"] for part in _task(results, task)]
    parts += _usage(results["usage"], estimated=False)
    written = Path(results["config"]["output_dir"], "results.yml")
    return "\n\n".join([*parts, f"Wrote {written} in {results['usage']['duration_s']:.1f} s."])


def estimate(results: Json) -> str:
    tasks = ", ".join(f"{name} ({count:,} samples)" for name, count in results["samples"].items())
    opening = f"The job is valid: {tasks}. Nothing was sent; the figures are estimates."
    return "\n\n".join(
        [opening, *(_usage(results["usage"], estimated=True) or ["It calls no model."])]
    )


def _task(results: Json, name: str) -> Iterator[str]:
    task, rows = results["tasks"][name], []
    unscored: defaultdict[str, list[str]] = defaultdict(list)
    for metric, about in task["metrics"].items():
        scores = results["results"]["tasks"][name]["metrics"][about["result_name"]]["scores"]
        for key, score in scores.items():
            stats = score["stats"]
            label = metric if len(scores) == 1 else f"{metric}.{key}"
            direction = "" if about["keys"][key]["higher_is_better"] else " (lower is better)"
            interval = " to ".join(map(_figure, stats["ci95"])) if stats["ci95"] else "-"
            counts = [f"{stats[state]:,}" for state in ("scored", "skipped", "failed")]
            rows.append([label + direction, _figure(score["value"]), interval, *counts])
        for state in ("failed", "skipped"):
            for cause in about[state]:
                unscored[f"{cause['count']:,} {state}: {cause['reason']}"].append(metric)
    yield table([name, "value", "95% interval", "scored", "skipped", "failed"], rows, labels=1)
    if unscored:
        yield "\n".join(f"{', '.join(metrics)}: {cause}" for cause, metrics in unscored.items())


def _usage(usage: Json, estimated: bool) -> list[str]:
    stages, total = usage["stages"], usage["total"]
    several_tasks = len({stage["task"] for stage in stages}) > 1
    rows = []
    for stage in stages:
        latency = stage["latency_ms"]
        timing = [
            f"{stage['duration_s']:.1f} s",
            f"{latency['p50']:,.0f} / {latency['p95']:,.0f}" if latency else "-",
        ]
        rows.append(
            [
                f"{stage['task']}: {stage['stage']}" if several_tasks else stage["stage"],
                stage["model"],
                *(
                    f"{stage[key]:,}"
                    for key in ("calls", "cache_hits", "prompt_tokens", "completion_tokens")
                ),
                *([] if estimated else timing),
                _dollars(stage["estimated_cost_usd"]),
            ]
        )
    timed = [] if estimated else ["time", "p50 / p95 ms"]
    headers = ["stage", "model", "calls", "cache hits", "tokens in", "tokens out", *timed, "cost"]
    lines = []
    if rows:
        now = "To spend" if estimated else "Spent now"
        lines.append(f"{now}: {_amount(total)}. With an empty cache: {_amount(total['uncached'])}.")
    if replayed := sum(it["cache_hits"] for it in stages if it["stage"] == "generation"):
        lines.append(f"Answers replayed from the cache: {replayed:,}.")
    if unpriced := sorted({it["model"] for it in stages if it["price_source"] is None}):
        lines.append(
            f"No price is known for {', '.join(unpriced)}; the job's `prices` can give one."
        )
    if usage["unmetered"]:
        lines.append(f"Unmetered, and in none of these figures: {'; '.join(usage['unmetered'])}.")
    return list(filter(None, [(rows and table(headers, rows, labels=2)) or "", "\n".join(lines)]))


def _amount(amount: Json) -> str:
    tokens, cost = (
        amount["prompt_tokens"] + amount["completion_tokens"],
        amount["estimated_cost_usd"],
    )
    calls = f"{amount['calls']:,} call{'s' * (amount['calls'] != 1)}"
    return f"{calls}, {tokens:,} tokens, {'cost ' * (cost is None)}{_dollars(cost)}"


def _dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return "<$0.0001" if 0 < cost < 0.0001 else f"${cost:,.{4 if 0 < cost < 1 else 2}f}"


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.4f}" if abs(value) < 100 else f"{value:,.1f}"

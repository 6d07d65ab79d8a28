"""What a run spent, or would spend, as `run_eval` prints it."""

from harness.core.display import Block, Table, as_text
from harness.core.figures import counted, dollars
from harness.core.records import Json

_COUNTS = ("calls", "cache_hits", "prompt_tokens", "completion_tokens")


def estimate(results: Json) -> str:
    """The summary of a dry run."""
    tasks = ", ".join(f"{name} ({count:,} samples)" for name, count in results["samples"].items())
    opening = f"The job is valid: {tasks}. Nothing was sent; the figures are estimates."
    if "variants" in results:
        rows = [[name, amount_text(usage["total"])] for name, usage in results["variants"].items()]
        total = f"To spend: {amount_text(results['spent'])}."
        return as_text(
            [opening, Table(["variant", "adds"], rows, labels=2), total, *_savings(results)]
        )
    usage = usage_blocks(results["usage"], estimated=True) or ["It calls no model."]
    return as_text([opening, *usage, *_savings(results)])


def _savings(results: Json) -> list[Block]:
    total, lines = results.get("spent") or results["usage"]["total"], []

    def share(saved: float, of: float | None) -> str:
        return f" ({saved / of:.0%})" if of else ""

    if saved := results["savings"].get("one_pass"):
        tokens = saved["prompt_tokens"] + saved["completion_tokens"]
        amount = (
            f"{tokens:,} tokens{share(tokens, total['prompt_tokens'] + total['completion_tokens'])}"
        )
        if saved["usd"] is not None:
            amount = dollars(saved["usd"]) + share(saved["usd"], total["estimated_cost_usd"])
        lines.append(f"params.judge_one_pass: true would save {amount}. It needs a new baseline.")
    if (saved := results["savings"].get("batch")) and saved["usd"] != 0:
        amount = "half of the judge's cost"
        if saved["usd"] is not None:
            amount = dollars(saved["usd"]) + share(saved["usd"], total["estimated_cost_usd"])
        lines.append(
            f"--batch would save {amount}, if the provider has a batch API. It may take a day."
        )
    return ["\n".join(lines)] if lines else []


def usage_blocks(usage: Json, estimated: bool) -> list[Block]:
    total, lines = usage["total"], []
    # A stage may only have shared the calls of another task.
    stages = [own for own in usage["stages"] if "shared" not in own or own["uncached"]["calls"]]
    if stages:
        now = "To spend" if estimated else "Spent now"
        lines.append(
            f"{now}: {amount_text(total)}. With an empty cache: {amount_text(total['uncached'])}."
        )
    if replayed := sum(stage["cache_hits"] for stage in stages if stage["stage"] == "generation"):
        lines.append(f"Answers replayed from the cache: {replayed:,}.")
    if unpriced := sorted({stage["model"] for stage in stages if stage["price_source"] is None}):
        names = " and ".join(f"'{name}'" for name in unpriced)
        lines.append(f"No price is known for calls to {names}; the job's `prices` can give one.")
    if usage["unmetered"]:
        lines.append(f"Unmetered, and in none of these figures: {'; '.join(usage['unmetered'])}.")
    tables = [_stages(stages, timed=not estimated)] if stages else []
    return [*tables, "\n".join(lines)] if lines else []


def _stages(stages: list[Json], timed: bool) -> Table:
    several_tasks, rows = len({stage["task"] for stage in stages}) > 1, []
    for stage in stages:
        name = f"{stage['task']}: {stage['stage']}" if several_tasks else stage["stage"]
        row = [name, stage["model"], *(f"{stage[key]:,}" for key in _COUNTS)]
        if timed:
            latency = stage["latency_ms"]
            row.append(f"{stage['duration_s']:.1f} s")
            row.append(f"{latency['p50']:,.0f} / {latency['p95']:,.0f}" if latency else "-")
        rows.append([*row, dollars(stage["estimated_cost_usd"])])
    times = ["time", "p50 / p95 ms"] if timed else []
    headers = ["stage", "model", "calls", "cache hits", "tokens in", "tokens out", *times, "cost"]
    return Table(headers, rows, labels=2)


def amount_text(amount: Json) -> str:
    tokens = amount["prompt_tokens"] + amount["completion_tokens"]
    calls, cost = amount["calls"], amount["estimated_cost_usd"]
    price = "cost unknown" if cost is None else dollars(cost)
    return f"{counted(calls, 'call')}, {tokens:,} tokens, {price}"

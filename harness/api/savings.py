"""For a dry run: what the job would spend with `judge_one_pass`, and with `--batch`."""

import math
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from io import StringIO
from typing import get_args

from harness.core.errors import JobError
from harness.core.records import Json
from harness.engine.evaluation import Evaluation
from harness.gateway.traffic.usage import Meter
from harness.job.registry import short_name
from harness.judging.judge import OnePassMetric


def price_as_batches(meters: Sequence[Meter]) -> None:
    for meter in meters:
        if meter.can_batch:
            meter.batched = replace(meter.spent)


def batch_saving(meters: Sequence[Meter]) -> Json:
    """The calls that could go into batches, and the dollars that this would save, if known."""
    judges = [meter for meter in meters if meter.can_batch and meter.spent.calls]
    saved = math.fsum(meter.batch_saving(meter.spent) for meter in judges)
    is_priced = all(meter.price for meter in judges)
    calls = round(sum(meter.spent.calls for meter in judges))
    return (
        {"batch": {"calls": calls, "usd": round(saved, 8) if is_priced else None}} if calls else {}
    )


def one_pass_saving(
    evaluations: Sequence[Evaluation],
    overrides: Sequence[str],
    estimate: Json,
    dry_run: Callable[[Sequence[str]], Json],
) -> Json:
    """The calls, tokens and dollars that it would save. `dry_run` takes other overrides."""
    settings = {
        f"tasks.{plan.name}.params.judge_one_pass=true"
        for evaluation in evaluations
        for plan in evaluation.plans
        for scorer in plan.scorers
        if short_name(scorer.config.type) in get_args(OnePassMetric) and not scorer.metric.one_pass
    }
    spent = _total(estimate)
    if settings <= set(overrides) or not spent["calls"]:
        return {}
    try:
        with redirect_stderr(StringIO()):  # its notes would all be there twice
            after = _total(dry_run([*overrides, *sorted(settings)]))
    except JobError:  # the job has prompts of its own, which one pass cannot use
        return {}
    saved = {
        key: spent[key] - after[key] for key in ("calls", "prompt_tokens", "completion_tokens")
    }
    costs = spent["estimated_cost_usd"], after["estimated_cost_usd"]
    usd = None if None in costs else round(costs[0] - costs[1], 8)
    saves = saved["prompt_tokens"] + saved["completion_tokens"] if usd is None else usd
    return {"one_pass": saved | {"usd": usd}} if saves > 0 else {}


def _total(estimate: Json) -> Json:
    return dict(estimate.get("spent") or estimate["usage"]["total"])

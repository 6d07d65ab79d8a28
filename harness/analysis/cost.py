"""What a task takes with an empty cache: to run the system, to index its corpus, and to judge it."""

from collections.abc import Sequence

from harness.analysis.sheet import Sheet
from harness.core.records import Json, Sample

PURPOSES = ("running", "indexing", "judging")
_NOT_RUNNING = {"indexing": "indexing", "judge": "judging", "scoring": "judging"}


def purpose_of(stage: Json) -> str:
    """Running is what each query costs in production too, such as reranking and answering."""
    return _NOT_RUNNING.get(stage["stage"], "running")


def stages_of(usage: Json, task: str) -> list[Json]:
    return [stage for stage in usage["stages"] if stage["task"] == task]


def stage_amount(stage: Json, alone: bool = True) -> Json:
    """`alone` adds the calls that the task shares with an earlier one, which paid for them."""
    parts = [stage["uncached"], *([stage["shared"]] if alone and "shared" in stage else [])]
    return total([amount_of(part) for part in parts])


def amount_of(usage: Json) -> Json:
    tokens = usage["prompt_tokens"] + usage["completion_tokens"]
    return {"tokens": tokens, "cost_usd": usage["estimated_cost_usd"]}


def total(amounts: Sequence[Json]) -> Json:
    """`cost_usd` is None if any part's is unknown."""
    costs = [amount["cost_usd"] for amount in amounts]
    tokens = sum(amount["tokens"] for amount in amounts)
    return {"tokens": tokens, "cost_usd": None if None in costs else round(sum(costs), 8)}


def uncached(usage: Json, task: str, purpose: str | None = None, alone: bool = True) -> Json:
    """For one purpose, or for all."""
    stages = (stage for stage in stages_of(usage, task) if purpose in (None, purpose_of(stage)))
    found = total([stage_amount(stage, alone) for stage in stages])
    # The stages whose calls are not seen. No metric is among them, and only retrieval indexes.
    unseen = [part for part in usage["unmetered"] if part.startswith(f"{task}: ")]
    is_unknown = f"{task}: retrieval" in unseen if purpose == "indexing" else bool(unseen)
    return found | {"cost_usd": None} if is_unknown and purpose != "judging" else found


def times_run(stage: Json, sheet: Sheet[Sample]) -> int:
    """Retrieval runs once for a repeated query, and may have run ahead of a task that stopped."""
    early = sheet.record.get("stopped_early", {})
    if stage["stage"] == "search" and early.get("searched_all"):
        return int(early["of"])
    if stage["stage"] in ("search", "reranking"):
        return len({row.id for row in sheet.summaries})
    return len(sheet.rows)


def running_1000(usage: Json, sheets: Sequence[Sheet[Sample]]) -> Json:
    """What 1,000 queries take, in the mix of these tasks."""
    amounts, samples = [], sum(len(sheet.rows) for sheet in sheets)
    for sheet in sheets:
        if uncached(usage, sheet.name, "running")["cost_usd"] is None:
            amounts.append({"tokens": 0, "cost_usd": None})
        for stage in (own for own in stages_of(usage, sheet.name) if purpose_of(own) == "running"):
            factor = 1000 * len(sheet.rows) / samples / times_run(stage, sheet)
            amounts.append({key: own and own * factor for key, own in stage_amount(stage).items()})
    found = total(amounts)
    return found | {"tokens": round(found["tokens"])}

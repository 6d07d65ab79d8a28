"""TREC RAG's AutoNuggetizer."""

from typing import Literal

from pydantic import BaseModel

from harness import Sample, Score
from harness.plugins.metrics.judged.formulas import example
from harness.plugins.metrics.judged.judge import CREDIT, SHARE, Judge, Verdict, judged
from harness.plugins.metrics.judged.steps import grade

_MOST_NUGGETS = 20
_WEIGHT_OF_OKAY = {"vital": 0, "all": 1, "weighted": 0.5}  # that of a vital nugget is 1
_KEYS = {name + suffix: SHARE for suffix in ("", "_strict") for name in _WEIGHT_OF_OKAY}


class _Nugget(BaseModel):
    fact: str
    importance: Literal["vital", "okay"]


class _Nuggets(BaseModel):
    nuggets: list[_Nugget]


@judged("grade", "nuggets", "nugget_support", needs=["query", "answer", "contexts"], keys=_KEYS)
async def nuggets(sample: Sample, judge: Judge) -> Score:
    """How many of the facts that the passages offer for the question are in the answer."""
    found = await _extract(sample, judge)
    if not found:
        return Score.skipped("the passages hold no fact that answers the question")
    facts = [it.fact for it in found]
    if (sample.answer or "").strip():
        verdicts = await judge.rate_each(
            "nugget_support", len(facts), tuple(CREDIT), nuggets=facts, answer=sample.answer
        )
    else:
        verdicts = [Verdict(reason="the answer is empty", verdict="none")] * len(facts)
    credits = [CREDIT[it.verdict] for it in verdicts]
    values = {}
    for name, okay in _WEIGHT_OF_OKAY.items():
        weights = [1 if it.importance == "vital" else okay for it in found]
        for key, earned in ((name, credits), (f"{name}_strict", [it == 1 for it in credits])):
            total = sum(weight * it for weight, it in zip(weights, earned, strict=True))
            values[key] = total / sum(weights) if any(weights) else 0
    rows = [
        {"nugget": it.fact, "importance": it.importance, "support": by.verdict, "reason": by.reason}
        for it, by in zip(found, verdicts, strict=True)
    ]
    missed = [it["nugget"] for it in rows if it["support"] != "full"]
    vital = sum(it.importance == "vital" for it in found)
    reason = f"nuggets fully in the answer: {credits.count(1)} of {len(found)} ({vital} are vital)"
    return Score(values=values, reason=reason + example("not", missed), details={"nuggets": rows})


async def _extract(sample: Sample, judge: Judge) -> list[_Nugget]:
    """The answer plays no part, so systems with the same passages are held to the same nuggets."""
    graded = zip(sample.contexts, await grade(judge), strict=True)
    if not (on_topic := [text for text, it in graded if it["grade"] >= 1]):
        return []
    listed = (await judge.ask("nuggets", _Nuggets, passages=on_topic)).nuggets
    distinct: dict[str, _Nugget] = {}
    for nugget in sorted(listed, key=lambda it: it.importance != "vital"):
        distinct.setdefault(nugget.fact.strip(), nugget)
    return [nugget for fact, nugget in distinct.items() if fact][:_MOST_NUGGETS]

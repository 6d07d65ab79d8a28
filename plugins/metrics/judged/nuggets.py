"""TREC RAG's AutoNuggetizer."""

from itertools import islice

from pydantic import BaseModel

from harness import Role, Sample, Score
from harness.judging import Judge, Verdict, grade_passages, judged
from harness.plugins.metrics.judged.formulas import CREDIT, SHARE, example

_MAX_NUGGETS = 20
_WEIGHT_OF_OKAY = {"vital": 0, "all": 1, "weighted": 0.5}  # that of a vital nugget is 1
_KEYS = {name + suffix: SHARE for suffix in ("", "_strict") for name in _WEIGHT_OF_OKAY}
_STEPS = ("grade", "nuggets", "nugget_support")
_ROLE = Role("facts_covered", key="weighted")


class _Nuggets(BaseModel):
    vital: list[str]
    okay: list[str]


@judged(*_STEPS, needs=["query", "answer", "contexts"], keys=_KEYS, role=_ROLE)
async def nuggets(sample: Sample, judge: Judge) -> Score:
    """The share of the useful facts in the retrieved passages that the answer includes.

    vital: The share of the vital facts in the retrieved passages that the answer includes.
    weighted: The share of the passages' useful facts in the answer, with vital ones counted twice.
    *_strict: As the score without "strict", but a fact that is only partly included counts as 0.
    """
    found = await _extract_nuggets(sample, judge)
    if not found:
        return Score.skipped("the passages hold no fact that answers the question")
    if (sample.answer or "").strip():
        verdicts = await judge.rate_each(
            "nugget_support", len(found), tuple(CREDIT), nuggets=list(found), answer=sample.answer
        )
    else:
        verdicts = [Verdict(reason="the answer is empty", verdict="none")] * len(found)
    credits = [CREDIT[verdict.verdict] for verdict in verdicts]
    full_credits = [credit == 1 for credit in credits]
    values = {}
    for name, okay in _WEIGHT_OF_OKAY.items():
        weights = [1 if importance == "vital" else okay for importance in found.values()]
        for key, earned in ((name, credits), (f"{name}_strict", full_credits)):
            total = sum(weight * credit for weight, credit in zip(weights, earned, strict=True))
            values[key] = total / sum(weights) if any(weights) else 0
    rows = [
        {"nugget": fact, "importance": kind, "support": rated.verdict, "reason": rated.reason}
        for (fact, kind), rated in zip(found.items(), verdicts, strict=True)
    ]
    missed = [row["nugget"] for row in rows if row["support"] != "full"]
    vital = list(found.values()).count("vital")
    reason = f"nuggets fully in the answer: {credits.count(1)} of {len(found)} ({vital} vital)"
    return Score(values=values, reason=reason + example("not", missed), details={"nuggets": rows})


async def _extract_nuggets(sample: Sample, judge: Judge) -> dict[str, str]:
    """The importance of each nugget, vital ones first.

    The answer plays no part, so systems with the same passages are held to the same nuggets.
    """
    graded = zip(sample.contexts, await grade_passages(judge), strict=True)
    if not (on_topic := [text for text, passage in graded if passage["grade"] >= 1]):
        return {}
    found: dict[str, str] = {}
    for importance, facts in await judge.ask("nuggets", _Nuggets, passages=on_topic):
        for fact in filter(None, map(str.strip, facts)):
            found.setdefault(fact, importance)
    return dict(islice(found.items(), _MAX_NUGGETS))

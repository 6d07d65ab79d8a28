"""The answer against the references, claim by claim. The best reference counts."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

from harness import Json, Role, Sample, Score
from harness.judging import Judge, check_against_text, gather_all, judged, split_claims
from harness.plugins.metrics.judged import formulas
from harness.plugins.metrics.judged.formulas import F1_KEYS, f1_values, supported_share, tally

_STEPS = ("claims", "agreement")
_NEEDS = ["answer", "references"]


@dataclass(frozen=True)
class _Match:
    reference: str
    given: list[Json]  # the answer's claims, checked against the reference
    expected: list[Json]  # the reference's, checked against the answer


@judged(*_STEPS, needs=_NEEDS, role=Role("correct"))
async def answer_correctness(sample: Sample, judge: Judge) -> Score:
    """How well the answer's claims match the reference answer. Wrong and missing claims lower it."""

    def values(match: _Match) -> dict[str, float]:
        right = sum(claim["supported"] for claim in match.given)
        faults = sum(not claim["supported"] for claim in match.given + match.expected)
        return {"answer_correctness": right / (right + faults / 2) if right else 0}

    return await _best_match(judge, values)


@judged(*_STEPS, needs=_NEEDS, keys=F1_KEYS, role=Role("correct", key="recall", order=1))
async def factual_correctness(sample: Sample, judge: Judge) -> Score:
    """How much of the answer the reference answer backs, and how much of the reference it covers.

    precision: The share of the answer's claims that the reference answer backs.
    recall: The share of the reference answer's claims that the answer makes.
    """

    def values(match: _Match) -> dict[str, float]:
        return f1_values(supported_share(match.given), supported_share(match.expected))

    return await _best_match(judge, values)


@judged(*_STEPS, needs=_NEEDS, role=Role("correct", order=2))
async def completeness(sample: Sample, judge: Judge) -> Score:
    """The share of the reference answer's claims that the answer also makes."""
    if not (sample.answer or "").strip():
        return Score(values={"completeness": 0}, reason="the answer is empty")
    found = await gather_all(_expected(judge, reference) for reference in sample.references)
    usable = {text: claims for text, claims in zip(sample.references, found, strict=True) if claims}
    if not usable:
        return Score.skipped("no reference makes a claim")
    return formulas.best_reference("completeness", "the answer makes", usable)


async def _expected(judge: Judge, reference: str) -> list[Json]:
    claims = await split_claims(judge, reference)
    return await check_against_text(judge, claims, judge.sample.answer)


async def _best_match(judge: Judge, values: Callable[[_Match], dict[str, float]]) -> Score:
    sample = judge.sample
    nothing = values(_Match("", [], []))
    if not (sample.answer or "").strip():
        return Score(values=nothing, reason="the answer is empty")
    texts = (sample.answer, *sample.references)
    claims, *reference_claims = await gather_all(split_claims(judge, text) for text in texts)
    if not claims and not any(reference_claims):
        return Score.skipped("neither the answer nor a reference makes a claim")
    if not claims:
        return Score(values=nothing, reason="the answer makes no claim")
    if not any(reference_claims):
        return Score(values=nothing, reason="the answer makes claims, and no reference does")

    async def match(reference: str) -> _Match:
        calls = check_against_text(judge, claims, reference), _expected(judge, reference)
        return _Match(reference, *await gather_all(calls))

    matches = await gather_all(map(match, compress(sample.references, reference_claims)))
    best = max(matches, key=lambda candidate: list(values(candidate).values()))
    given = tally("claims that the reference backs", best.given)
    reason = f"{given}; {tally('its claims that the answer makes', best.expected)}"
    details = {"reference": best.reference, "claims": best.given, "reference_claims": best.expected}
    return Score(values=values(best), reason=reason, details=details)

"""The answer against the passages. Only the step `one_pass` is also shown a reference."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness import Json, Metric, Role, Sample, Score
from harness.judging import (
    Judge,
    OnePass,
    Verdict,
    check_against_passages,
    gather_all,
    judged,
    split_claims,
)
from harness.plugins.metrics._answers import cited_parts
from harness.plugins.metrics.judged import formulas
from harness.plugins.metrics.judged.formulas import CREDIT, F1_KEYS, FAULTS, example, mean


def _faithfulness_maker(sharing: tuple[str, ...]) -> Callable[..., Metric]:
    """Like the result of `@judged`, but with one more param."""

    def make(*, prompts: Path | None = None, earlier_passages: bool = False) -> Metric:
        """The share of the answer's claims that the retrieved passages support."""
        needs = ["answer", "contexts", *["earlier_passages"] * earlier_passages]
        declare = judged("claims", "support", needs=needs, role=Role("supported", 1))

        async def score(sample: Sample, judge: Judge) -> Score:
            """The share of the answer's claims that the retrieved passages support."""
            return await _faithfulness(sample, judge, earlier_passages)

        maker: Any = declare(score)
        made: Metric = maker.sharing_with(sharing)(prompts=prompts)
        return replace(made, tolerates=("contexts",)) if earlier_passages else made

    vars(make).update(one_pass="faithfulness", sharing_with=_faithfulness_maker)
    return make


faithfulness = _faithfulness_maker(())


async def _faithfulness(sample: Sample, judge: Judge, earlier_passages: bool) -> Score:
    has_context = sample.passages == [] or bool(sample.context)
    # A trace of a follow-up may show that nothing but the model was called.
    from_memory = sample.steps and all(step.kind == "model" for step in sample.steps)
    if earlier_passages and not (has_context or (from_memory and sample.earlier_passages)):
        return Score.skipped("the sample has no contexts")
    claims = await (OnePass(judge).support() if judge.one_pass and has_context else _support(judge))
    if earlier_passages:
        claims = await _with_earlier_support(judge, claims)
    if not claims:
        return Score.skipped("the answer makes no claim")
    return Score(
        values={"faithfulness": formulas.supported_share(claims)},
        reason=formulas.tally("claims that the passages support", claims),
        details={"claims": claims},
    )


@judged("contradiction", needs=["answer", "contexts"], scale=FAULTS)
async def hallucination(sample: Sample, judge: Judge) -> Score:
    """The share of the retrieved passages that the answer contradicts."""
    if not (sample.answer or "").strip():
        return Score.skipped("the answer is empty, so it contradicts nothing")
    if not "".join(sample.contexts).strip():
        return Score.skipped("the context is empty, so there is nothing to contradict")
    verdicts = await judge.rate_each(
        "contradiction", len(sample.contexts), passages=sample.contexts, answer=sample.answer
    )
    found = [verdict.reason for verdict in verdicts if verdict.yes]
    rows = [
        {"id": passage.id, "contradicted": verdict.yes, "reason": verdict.reason}
        for passage, verdict in zip(sample.context, verdicts, strict=True)
    ]
    return Score(
        values={"hallucination": len(found) / len(verdicts)},
        reason=f"passages contradicted: {len(found)} of {len(verdicts)}{example('for', found)}",
        details={"contradictions": rows},
    )


@judged("citation", needs=["answer", "contexts"], keys=F1_KEYS)
async def citations(sample: Sample, judge: Judge) -> Score:
    """Whether the cited passages back what the answer says, and how much of it has such backing.

    precision: The share of the citations whose passage backs the text that cites it.
    recall: How much of the answer is backed by a passage that it cites.
    """
    # The server's requests give the parts, since marks cannot show an uncited part before a cited one.
    parts = sample.metadata.get("cited_parts") or cited_parts(sample.answer or "")
    citing: defaultdict[int, list[str]] = defaultdict(list)
    for text, numbers in parts:
        for number in numbers:
            citing[number].append(text)
    passages = _passages_by_number(sample)

    async def check(number: int) -> dict[str, Verdict]:
        texts = list(dict.fromkeys(citing[number]))
        if not passages.get(number, "").strip():
            problem = "is empty" if number in passages else "is not in the context"
            return dict.fromkeys(texts, Verdict(reason=f"[{number}] {problem}", verdict="none"))
        values = {"passage": passages[number], "answer": sample.answer, "statements": texts}
        verdicts = await judge.rate_each("citation", len(texts), tuple(CREDIT), **values)
        return dict(zip(texts, verdicts, strict=True))

    verdicts = dict(zip(citing, await gather_all(map(check, citing)), strict=True))

    def credit(number: int, text: str) -> float:
        return CREDIT[verdicts[number][text].verdict]

    precision = mean(mean(credit(number, text) for text in citing[number]) for number in citing)
    recall = mean(mean(credit(number, text) for number in numbers) for text, numbers in parts)

    def row(number: int, text: str) -> Json:
        rated = verdicts[number][text]
        cited = {"passage": number, "sentence": text, "supported": rated.verdict == "full"}
        return cited | {"support": rated.verdict, "reason": rated.reason}

    rows = [row(number, text) for text, numbers in parts for number in numbers]
    uncited = [text for text, numbers in parts if not numbers]
    backed = sum(citation["supported"] for citation in rows)
    reason = f"citations that fully back their text: {backed} of {len(rows)}"
    return Score(
        values=formulas.f1_values(precision, recall),
        reason=reason + example("uncited:", uncited) if rows else "the answer cites no passage",
        details={"citations": rows, "uncited": uncited},
    )


async def _support(judge: Judge) -> list[Json]:
    sentence_of = await split_claims(judge, judge.sample.answer)
    claims = await check_against_passages(judge, sentence_of)
    return [row | {"sentence": sentence_of[row["claim"]]} for row in claims]


async def _with_earlier_support(judge: Judge, claims: list[Json]) -> list[Json]:
    """Only the unsupported claims are asked about again, so the first calls stay as they are."""
    earlier = [passage.text or "" for passage in judge.sample.earlier_passages or ()]
    if set(earlier) <= set(judge.sample.contexts):
        return claims
    # With the turn's own passages too, since a claim may rest on one of each.
    passages = list(dict.fromkeys([*earlier, *judge.sample.contexts]))
    doubted = [row["claim"] for row in claims if not row["supported"]]
    again = {row["claim"]: row for row in await check_against_passages(judge, doubted, passages)}
    return [row | again.get(row["claim"], {}) for row in claims]


def _passages_by_number(sample: Sample) -> dict[int, str]:
    """[2] is the second passage, unless the passages have such marks as ids, as in open-rag-eval."""
    marks = [re.fullmatch(r"\[(\d{1,6})\]", passage.id) for passage in sample.context]
    numbers = [int(mark[1]) for mark in marks if mark]
    if len(numbers) < len(marks):
        return dict(enumerate(sample.contexts, 1))
    return dict(zip(numbers, sample.contexts, strict=True))

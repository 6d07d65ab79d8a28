"""The passages, against the question or the references."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from harness import Json, Metric, Role, Sample, Scale, Score, judging, note
from harness.judging import Judge, OnePass, Verdict, grade_passages, judged
from harness.plugins.metrics.judged import formulas
from harness.plugins.metrics.judged.formulas import SHARE, average_precision, best_reference, mean

_NO_PASSAGE = "no passage was retrieved"
_NO_CLAIM = "no reference makes a claim"
_ANY = 0.001  # a cutoff that one relevant passage is enough to reach


@judged("grade", needs=["query", "contexts"], role=Role("evidence_found", _ANY, order=4))
async def context_relevance(sample: Sample, judge: Judge) -> Score:
    """The share of the retrieved passages that answer the question, fully or in part."""
    passages = await grade_passages(judge)
    share = mean(passage["relevant"] for passage in passages)
    return _passage_score({"context_relevance": share}, "relevant passages", passages)


@judged(
    "claims", "coverage", needs=["query", "references", "contexts"], one_pass="context_precision"
)
async def context_precision(sample: Sample, judge: Judge) -> Score:
    """Whether the passages that lead to the reference answer are ranked above those that do not."""
    if not (coverage := await _coverage(judge)):
        return Score.skipped(_NO_CLAIM)
    passages: list[Json] = []
    for index, passage in enumerate(sample.context):
        best = max((useful[index] for _, _, useful in coverage), key=lambda verdict: verdict.yes)
        grade = {"grade": int(best.yes), "relevant": best.yes, "reason": best.reason}
        passages.append({"id": passage.id} | grade)
    precision = average_precision([passage["relevant"] for passage in passages])
    return _passage_score({"context_precision": precision}, "useful passages", passages)


@judged(
    "claims",
    "coverage",
    needs=["references", "contexts"],
    role=Role("evidence_found"),
    one_pass="context_recall",
)
async def context_recall(sample: Sample, judge: Judge) -> Score:
    """The share of the reference answer's claims that the retrieved passages support."""
    claims = {reference: checked for reference, checked, _ in await _coverage(judge)}
    if not claims:
        return Score.skipped(_NO_CLAIM)
    return best_reference("context_recall", "the passages support", claims)


def umbrela(
    *,
    k_values: Annotated[tuple[PositiveInt, ...], Field(max_length=100)] = (1, 3, 5),
    prompts: Path | None = None,
) -> Metric:
    keys = {"mean_grade": Scale(0, 3), "mrr": SHARE}
    keys |= {f"{name}_{k}": SHARE for name in ("precision", "ap", "ndcg") for k in sorted(k_values)}

    role = Role("evidence_found", _ANY, key="mrr", order=3)

    @judged("grade", needs=["query", "contexts"], keys=keys, role=role)
    async def score(sample: Sample, judge: Judge) -> Score:
        """How well the retrieved passages answer the question, from a judge's grades of 0 to 3.

        mrr: How early the first passage comes that the judge finds relevant.
        precision_*: The share of these top passages that the judge finds relevant.
        ap_*: Whether the relevant ones of these top passages come first (average precision).
        ndcg_*: How close these top passages are to the best order of the judge's grades.
        """
        passages = await grade_passages(judge)
        grades = [passage["grade"] for passage in passages]
        relevant = [passage["relevant"] for passage in passages]
        mrr = 1 / (relevant.index(True) + 1) if any(relevant) else 0
        values = {"mean_grade": mean(grades), "mrr": mrr}
        for k in k_values:
            if k > max(len(passages), 1):
                note(f"umbrela: a sample with fewer than {k} passages in its context has no *_{k}")
                continue
            values[f"precision_{k}"] = sum(relevant[:k]) / k
            values[f"ap_{k}"] = average_precision(relevant[:k])
            values[f"ndcg_{k}"] = formulas.ndcg(grades, k)
        qrels: dict[str, int] = {}
        for passage, given in zip(sample.context, grades, strict=True):
            qrels[passage.doc_id] = max(given, qrels.get(passage.doc_id, 0))
        reason = f"grades of the top {len(grades)}: {', '.join(map(str, grades))}"
        details = {"depth": len(grades), "passages": passages, "qrels": qrels}
        return Score(values=values, reason=reason if grades else _NO_PASSAGE, details=details)

    return score(prompts=prompts)


async def _coverage(judge: Judge) -> list[tuple[str, list[Json], list[Verdict]]]:
    """Each reference that makes a claim, its checked claims, and whether each passage is useful."""
    if judge.one_pass:
        return await OnePass(judge).coverage()

    async def check(reference: str) -> tuple[str, list[Json], list[Verdict]] | None:
        claims = await judging.split_claims(judge, reference)
        return (reference, *await judging.check_coverage(judge, claims)) if claims else None

    return list(filter(None, await judging.gather_all(map(check, judge.sample.references))))


def _passage_score(values: dict[str, float], what: str, passages: list[Json]) -> Score:
    ranks = [str(rank) for rank, passage in enumerate(passages, 1) if passage["relevant"]]
    where = f", at rank {', '.join(ranks)}" if ranks else ""
    reason = f"{what}: {len(ranks)} of {len(passages)}{where}" if passages else _NO_PASSAGE
    return Score(values=values, reason=reason, details={"passages": passages})

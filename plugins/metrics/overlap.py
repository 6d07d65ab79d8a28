"""Retrieval measures without qrels: a passage is relevant if it has a reference's words."""

from functools import partial
from typing import Annotated

import regex
from pydantic import Field, PositiveInt

from harness import Role, Sample, Scale, Score, metric
from harness.text import UNSPACED, folded

_Cutoff = Annotated[float, Field(gt=0, le=1)]
# From a letter or digit to the last one before a space, so that 0.25 and it's stay whole.
_WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\W{UNSPACED}](?:[^\s{UNSPACED}]*[^\W{UNSPACED}])?")
_STOP_WORDS = {
    "the", "a", "an", "is", "are", "to", "if", "in", "of", "and", "or", "has", "out", "for",
}  # fmt: skip
_overlap_metric = partial(
    metric, needs=["contexts", "references"], tolerates=["references"], scale=Scale(0, 1)
)


@_overlap_metric()
def overlap_mrr(sample: Sample, *, cutoff: _Cutoff = 0.7) -> Score:
    """How early a passage with most of the reference answer's words comes: 1 if first, 0.5 if second."""
    rank, score = _first_relevant(sample, sample.contexts, cutoff)
    score.values["overlap_mrr"] = 1 / rank if rank else 0
    return score


@_overlap_metric(role=Role("evidence_found", order=2))
def overlap_hit_rate(sample: Sample, *, cutoff: _Cutoff = 0.7, k: PositiveInt = 5) -> Score:
    """Whether one of the top passages has most of the reference answer's words."""
    rank, score = _first_relevant(sample, sample.contexts[:k], cutoff)
    score.values["overlap_hit_rate"] = 1 if rank else 0
    return score


def _first_relevant(sample: Sample, passages: list[str], cutoff: float) -> tuple[int | None, Score]:
    """The rank, and a score that lacks only its value."""
    references = [words - _STOP_WORDS or words for words in map(_words, sample.references) if words]
    if not references:
        return None, Score(reason="the sample has no reference, which counts as a miss")
    by_passage = map(_words, passages)
    shares = [max(len(words & held) / len(words) for words in references) for held in by_passage]
    rank = next((rank for rank, share in enumerate(shares, 1) if share >= cutoff), None)
    if rank:
        reason = f"passage {rank} has {shares[rank - 1]:.0%} of the reference's words"
    elif shares:
        reason = f"no passage in the top {len(shares)} has {cutoff:.0%} of the reference's words"
        reason += f"; the best has {max(shares):.0%}"
    else:
        reason = "the context is empty"
    return rank, Score(reason=reason, details={"overlaps": shares})


def _words(text: str) -> set[str]:
    return set(_WORD.findall(folded(text)))

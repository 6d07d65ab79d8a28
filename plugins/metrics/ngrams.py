"""ROUGE and BLEU, by their usual libraries, with words that are right in every script."""

import sys
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import Annotated, Any

import regex
from pydantic import AfterValidator, Field, NonNegativeFloat

from harness import Sample, Scale, Score, metric
from harness.plugins.metrics._answers import uncited
from harness.text import UNSPACED, composed, words

_ROUGE_TYPES = ("rougeL", "rouge1", "rouge2", "rougeLsum")
_LONGEST_UNSTEMMED = 3
_BLEU_TOKEN = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\W{UNSPACED}]+|\$\d+|[^\s.。{UNSPACED}]+")
_BLEU_ZERO = 1e-9  # NLTK gives a tiny number where the formula gives 0


def _not_all_zero(weights: Sequence[float]) -> Sequence[float]:
    if not any(weights):
        raise ValueError("one of the weights must be above 0")
    return weights


_Weight = Annotated[NonNegativeFloat, Field(le=1)]
_Weights = Annotated[Sequence[_Weight], AfterValidator(_not_all_zero)]


@metric(needs=["answer", "references"], keys=dict.fromkeys(_ROUGE_TYPES, Scale(0, 1)))
def rouge(sample: Sample, *, use_stemmer: bool = False) -> Score:
    """How many words and word sequences the answer shares with the reference answer (ROUGE).

    rougeL: How much of their wording the answer and the reference share, in the same order.
    rouge1: How many single words the answer shares with the reference.
    rouge2: How many pairs of neighbouring words the answer shares with the reference.
    rougeLsum: How much wording the answer and the reference share in order, line by line.
    """
    best = rouge_scorer(_ROUGE_TYPES, use_stemmer).score_multi(sample.references, uncited(sample))
    longest = best["rougeL"]
    return Score(
        values={kind: best[kind].fmeasure for kind in _ROUGE_TYPES},
        reason=f"the words shared in order are {longest.precision:.0%} of the answer "
        f"and {longest.recall:.0%} of the reference",
        details={kind: {"precision": p, "recall": r} for kind, (p, r, _) in best.items()},
    )


@metric(needs=["answer", "references"], scale=Scale(0, 1))
def bleu(sample: Sample, *, weights: _Weights = (0.25, 0.25, 0.25, 0.25)) -> Score:
    """How many of the answer's words and short phrases are also in a reference answer (BLEU)."""
    from nltk.translate.bleu_score import modified_precision, sentence_bleu

    answer = _BLEU_TOKEN.findall(uncited(sample))
    references = [_BLEU_TOKEN.findall(composed(text)) for text in sample.references]
    value = sentence_bleu(references, answer, tuple(weights), _unsmoothed)
    orders = [n for n, weight in enumerate(weights, 1) if weight]
    shares = {f"{n}-grams": float(modified_precision(references, answer, n)) for n in orders}
    found = ", ".join(f"{share:.0%} of its {grams}" for grams, share in shares.items())
    return Score(
        values={"bleu": value if value >= _BLEU_ZERO and all(shares.values()) else 0},
        reason=f"the references hold {found}" if answer else "the answer is empty",
        details={"precisions": shares},
    )


def _unsmoothed(precisions: list[Fraction], **_: object) -> list[Fraction | float]:
    """NLTK's default, without its warning for each short answer."""
    return [share if share.numerator else sys.float_info.min for share in precisions]


@cache
def rouge_scorer(types: tuple[str, ...], use_stemmer: bool = False) -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer(types, tokenizer=_Tokenizer(use_stemmer))


class _Tokenizer:
    """rouge-score's own tokenizer drops every character but a-z and 0-9."""

    def __init__(self, use_stemmer: bool) -> None:
        from nltk.stem.porter import PorterStemmer

        self._stem = cache(PorterStemmer().stem) if use_stemmer else str

    def tokenize(self, text: str) -> list[str]:
        tokens = words(text.replace("_", " "))
        return [self._stem(word) if len(word) > _LONGEST_UNSTEMMED else word for word in tokens]

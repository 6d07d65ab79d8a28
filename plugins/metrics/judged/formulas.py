"""Arithmetic on verdicts, and the words that explain it."""

import math
from collections.abc import Iterable, Sequence

from harness.plugins.metrics.judged.steps import Claim

_LONGEST_QUOTE = 120


def mean(values: Iterable[float]) -> float:
    """0 for no values; a metric that should be skipped then must say so itself."""
    numbers = list(values)
    return math.fsum(numbers) / len(numbers) if numbers else 0


def harmonic_mean(a: float, b: float) -> float:
    return 2 * a * b / (a + b) if a + b else 0


def average_precision(relevant: Sequence[bool]) -> float:
    """Over the relevant items in the list, since no others are known."""
    ranks = [rank for rank, hit in enumerate(relevant, 1) if hit]
    return mean(hits / rank for hits, rank in enumerate(ranks, 1))


def ndcg(grades: Sequence[int], k: int) -> float:
    """With trec_eval's linear gain. The ideal ranking is the best order of the same grades."""

    def gain(ranking: Sequence[int]) -> float:
        return sum(grade / math.log2(rank + 1) for rank, grade in enumerate(ranking[:k], 1))

    return gain(grades) / gain(sorted(grades, reverse=True)) if any(grades) else 0


def supported_share(claims: Sequence[Claim]) -> float:
    return mean(it["supported"] for it in claims)


def tally(what: str, claims: Sequence[Claim]) -> str:
    """Such as `supported claims: 1 of 2; not "Entry is free."`."""
    missed = [it["claim"] for it in claims if not it["supported"]]
    return f"{what}: {len(claims) - len(missed)} of {len(claims)}{example('not', missed)}"


def example(lead: str, texts: Sequence[str]) -> str:
    """The first of some texts, as the end of a reason."""
    if not texts:
        return ""
    text = " ".join(texts[0].split())
    quote = text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"
    return f'; {lead} "{quote}"' + (f" and {len(texts) - 1} more" if texts[1:] else "")

"""SQuAD's two measures, extended to numbers and to every script."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Literal

import regex

from harness import Role, Sample, Scale, Score, metric
from harness.plugins.metrics._answers import uncited
from harness.text import UNSPACED, composed, folded, without_punctuation

Rule = Literal["numbers", "squad", "squad_v2"]
_PUNCTUATION = regex.compile(rf"[\p{{P}}{regex.escape(string.punctuation)}]")
_TOKEN = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")
_ARTICLES = ("a", "an", "the")
_ARTICLE = re.compile(rf"\b(?:{'|'.join(_ARTICLES)})\b")
_NO_ASCII_PUNCTUATION = dict.fromkeys(map(ord, string.punctuation))
_matching_metric = partial(
    metric, needs=["answer", "references"], tolerates=["references"], scale=Scale(0, 1)
)


@_matching_metric(role=Role("word_match", 1, order=1))
def exact_match(sample: Sample, *, rule: Rule = "numbers", no_answer: Sequence[str] = ()) -> Score:
    """Whether the answer equals a reference answer, ignoring case, punctuation and articles."""
    answer, references = _answer(sample, rule, no_answer), _references(sample, rule)
    if not references:
        return _without_reference(sample, rule, "exact_match", answer)
    match = next((text for text, tokens in references.items() if tokens == answer), None)
    reason = "equals no reference" if match is None else f"equals the reference '{match}'"
    return Score(values={"exact_match": match is not None}, reason=reason)


@_matching_metric(role=Role("word_match", 0.6))
def token_f1(sample: Sample, *, rule: Rule = "numbers", no_answer: Sequence[str] = ()) -> Score:
    """How far the answer's words match the reference answer's. Extra and missing words lower it."""
    answer, references = _answer(sample, rule, no_answer), _references(sample, rule)
    if not references:
        return _without_reference(sample, rule, "token_f1", answer)

    def against(text: str) -> Score:
        shared = (Counter(answer) & Counter(references[text])).total()
        sizes = len(answer), len(references[text])
        return Score(
            values={"token_f1": 2 * shared / sum(sizes) if shared else 0},
            reason=f"words in common: {shared}, of {sizes[0]} in the answer and {sizes[1]} in the reference",
            details={"reference": text},
        )

    return max(map(against, references), key=lambda score: score.values["token_f1"])


def _without_reference(sample: Sample, rule: Rule, key: str, answer: list[str]) -> Score:
    if rule != "squad_v2" or not (sample.answerable is False or sample.references):
        return Score.skipped("the sample has no references")
    outcome = "one was given" if answer else "none was given"
    return Score(values={key: not answer}, reason=f"the question has no answer, and {outcome}")


def _answer(sample: Sample, rule: Rule, no_answer: Sequence[str]) -> list[str]:
    tokens = _tokens(uncited(sample), rule)
    return [] if any(tokens == _tokens(text, rule) for text in no_answer) else tokens


def _references(sample: Sample, rule: Rule) -> dict[str, list[str]]:
    tokens = {text: _tokens(text, rule) for text in sample.references}
    return {text: words for text, words in tokens.items() if words or rule != "squad_v2"}


def _tokens(text: str, rule: Rule) -> list[str]:
    if rule == "squad_v2":
        return _ARTICLE.sub(" ", composed(text).lower().translate(_NO_ASCII_PUNCTUATION)).split()
    bare = without_punctuation(text) if rule == "numbers" else _PUNCTUATION.sub("", folded(text))
    tokens: list[str] = _TOKEN.findall(bare)
    # An answer such as "A" or "%" would otherwise be nothing, and equal an empty one.
    return [token for token in tokens if token not in _ARTICLES] or tokens or composed(text).split()

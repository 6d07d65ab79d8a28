"""trec_eval's measures, through pytrec_eval, and two that it lacks."""

import math
import re
from difflib import get_close_matches
from functools import partial
from typing import Annotated

from pydantic import Field, PositiveInt

import harness
from harness import JobError, Metric, Sample, Scale, Score

_ADDED = ("judged", "mrr")
_WITH_CUTOFF = ("P", "recall", "ndcg_cut", "map_cut", "relative_P", "success", *_ADDED)
_WITH_FRACTION = ("iprec_at_recall", "Rprec_mult")
_NOT_NUMBERS = ("runid", "relstring")
_USUAL = [
    "ndcg_cut_10", "recall_100", "P_10", "success_5", "map", "map_cut_10", "recip_rank", "mrr_10",
    "judged_10",
]  # fmt: skip
_OTHER_NAMES = {
    "mrr": "recip_rank", "ndcg": "ndcg_cut", "precision": "P", "p": "P", "hit_rate": "success",
}  # fmt: skip
_GEOMETRIC_FLOOR = 1e-5  # as in trec_eval
_PLACEHOLDER = "\x01"  # no document has this id
_SUMMARIES = {
    "P": "The share of the top {k} documents that are relevant (precision).",
    "recall": "The share of the relevant documents that are in the top {k}.",
    "success": "Whether at least one relevant document is in the top {k} (hit rate).",
    "ndcg": "How close the ranking is to the ideal one, with the most relevant first (nDCG).",
    "ndcg_cut": "How close the top {k} are to the ideal ranking, with the most relevant first (nDCG).",
    "map": "Whether all the relevant documents are found and ranked high (average precision).",
    "map_cut": "Whether all the relevant documents are ranked high in the top {k} (average precision).",
    "recip_rank": "How early the first relevant document comes: 1 if first, 0.5 if second (MRR).",
    "mrr": "How early the first relevant document comes: 1 if first, 0.5 if second, 0 after rank {k}.",
    "Rprec": "The share of the top R documents that are relevant, where R is how many are relevant in all.",
    "bpref": "How seldom a document labelled as not relevant is ranked above a relevant one.",
    "judged": "The share of the top {k} documents that have a label. It says nothing about quality.",
}


def pytrec_eval(
    *, metric: Annotated[str, Field(examples=_USUAL)], relevance_level: PositiveInt = 1
) -> Metric:
    """Any trec_eval measure."""
    measure = _checked(metric)
    keys = list(_evaluate(measure, 1, [Sample(qrels={"a": 1})])[0])
    parts = (key.rpartition("_") for key in keys)
    depth = max((int(k) for family, _, k in parts if family in _WITH_CUTOFF), default=None)

    def score(samples: list[Sample]) -> list[Score]:
        results = _evaluate(measure, relevance_level, samples)
        explain = _unlabelled if measure.startswith("judged") else partial(_reason, relevance_level)
        return [
            Score(values=values, reason=explain(sample, depth))
            for sample, values in zip(samples, results, strict=True)
        ]

    score.__doc__ = _summary(measure)
    needs, scales = ["passages", "qrels"], {key: _scale(key) for key in keys}
    return harness.metric(needs=needs, keys=scales, scope="batch", depth=depth)(score)


def _summary(measure: str) -> str:
    family, cutoff = re.fullmatch(r"(.*?)(?:[._](\d+))?", measure).groups()  # type: ignore[union-attr]
    if family not in _SUMMARIES:
        return f"trec_eval's measure {measure} of the ranking, against the relevance labels."
    return _SUMMARIES[family].format(k=cutoff or "K")


def _checked(name: str) -> str:
    """pytrec_eval ignores some wrong names, such as `map_5`, and aborts the process on others."""
    from pytrec_eval import supported_measures

    known = [measure for measure in supported_measures if measure not in _NOT_NUMBERS]
    cutoff = rf"({'|'.join(_WITH_CUTOFF)})[._][1-9]\d{{0,6}}"
    fraction = rf"({'|'.join(_WITH_FRACTION)})[._]\d\.\d\d?"
    if name in known or re.fullmatch(f"{cutoff}|{fraction}", name):
        return name
    stem, number = re.fullmatch(r"(.*?)(?:[._@](\d+))?", name, re.DOTALL).groups()  # type: ignore[union-attr]
    family = _OTHER_NAMES.get(stem.lower(), stem)
    family = {"map": "map_cut", "recip_rank": "mrr"}.get(family, family) if number else family
    for nearest in get_close_matches(family, [*known, *_ADDED], n=1):
        hint = f"{nearest}_{int(number or 10) or 10}" if nearest in _WITH_CUTOFF else nearest
        raise JobError(f"pytrec_eval has no measure '{name}'; did you mean '{hint}'?")
    raise JobError(f"pytrec_eval has no measure '{name}'; choose from {', '.join(sorted(known))}")


def _evaluate(measure: str, relevance_level: int, samples: list[Sample]) -> list[dict[str, float]]:
    from pytrec_eval import RelevanceEvaluator

    family, _, cutoff = measure.replace(".", "_").partition("_")
    if family in _ADDED:
        k = int(cutoff)
        return [{f"{family}_{k}": _added(family, k, relevance_level, each)} for each in samples]
    qrels, run, empty = {}, {}, set()
    for topic, sample in enumerate(samples):
        # pytrec_eval miscounts, or crashes, on an empty ranking or when every grade is negative.
        padding = {} if max(sample.qrels.values()) >= 0 else {_PLACEHOLDER * 2: 0}
        qrels[str(topic)] = sample.qrels | padding
        ranking = sample.ranking or [_PLACEHOLDER]
        run[str(topic)] = {id: -float(rank) for rank, id in enumerate(ranking)}
        if not sample.passages:
            empty.add(str(topic))
    found = RelevanceEvaluator(qrels, {measure}, relevance_level).evaluate(run)
    if measure.startswith("gm_"):  # given as logarithms
        return [{measure: max(math.exp(found[topic][measure]), _GEOMETRIC_FLOOR)} for topic in run]
    if measure in ("num_ret", "utility"):  # the two that would count the placeholder
        found |= {topic: {measure: 0.0} for topic in empty}
    return [found[topic] for topic in run]


def _added(family: str, k: int, relevance_level: int, sample: Sample) -> float:
    """As ir_measures defines Judged@K and RR@K."""
    top = sample.ranking[:k]
    if family == "judged":
        return sum(id in sample.qrels for id in top) / max(len(top), 1)
    ranks = (rank for rank, id in enumerate(top, 1) if sample.qrels.get(id, 0) >= relevance_level)
    return 1 / next(ranks, math.inf)


def _scale(key: str) -> Scale:
    if key.startswith("num_"):
        return Scale(low=0, higher_is_better=key != "num_nonrel_judged_ret", total="sum")
    if key.startswith("gm_"):
        return Scale(_GEOMETRIC_FLOOR, 1, total="geometric")
    return Scale() if key == "utility" else Scale(0, 1)


def _unlabelled(sample: Sample, depth: int | None) -> str:
    top = sample.ranking[:depth]
    return f"hits without a label: {sum(id not in sample.qrels for id in top)} of {len(top)}"


def _reason(relevance_level: int, sample: Sample, depth: int | None) -> str:
    relevant = {id for id, grade in sample.qrels.items() if grade >= relevance_level}
    ranking = sample.ranking
    ranks = [rank for rank, id in enumerate(ranking, 1) if id in relevant]
    within = sum(rank <= (depth or rank) for rank in ranks)
    first = f"; the first is at rank {ranks[0]}" if ranks else ""
    top = depth or len(ranking)
    return f"relevant documents in the top {top}: {within} of {len(relevant)}{first}"

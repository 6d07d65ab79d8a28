"""How much the runs of one query differ."""

import asyncio
import itertools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

from harness import JobError, Metric, Sample, Scale, Score, metric
from harness.plugins.metrics import similarity
from harness.plugins.metrics._answers import uncited
from harness.plugins.metrics.ngrams import rouge_scorer
from harness.plugins.metrics.similarity import BERT_MODEL, Compare
from harness.text import words

Scales = Mapping[str, Mapping[str, Scale]]  # by metric, then by key


class _BertParams(BaseModel):
    model_config = ConfigDict(extra="forbid")
    model: str = BERT_MODEL
    layer: PositiveInt | None = None
    baseline: str | None = None


@dataclass(frozen=True)
class _Tracked:
    """A score of another metric, whose spread over the runs is reported."""

    label: str
    metric: str
    key: str
    scale: Scale

    @property
    def keys(self) -> dict[str, Scale]:
        low, high = self.scale.low, self.scale.high
        spread = {f"{self.label}_stddev": Scale(0, (high - low) / 2, higher_is_better=False)}
        if not self.scale.higher_is_better:  # the index would reward an unsteady system
            return spread
        return {f"{self.label}_index": Scale(min(low, 0), max(high, 0))} | spread


def consistency(
    others: Scales | None = None,
    /,
    *,
    scores: Sequence[str] = (),
    bert_score: bool | _BertParams = False,
) -> Metric:
    tracked = [_tracked(name, others or {}) for name in dict.fromkeys(scores)]
    bert = _BertParams() if bert_score is True else bert_score or None
    keys = {"rougeL": Scale(0, 1)}
    if bert:
        keys["bert_score"] = similarity.bert_scale(bert.baseline)
    for score in tracked:
        if keys.keys() & score.keys:
            raise JobError(f"two of the scores would both be named {score.label}")
        keys |= score.keys

    async def across(runs: list[Sample], compare: Compare | None = None) -> Score:
        """How alike the answers are when the same question is asked several times.

        *_stddev: How much this score varies when the same question is asked again.
        *_index: The score's mean over the repeats, lowered by how much it varies.
        """
        if len(runs) < 2:
            return Score.skipped("only one run of the query has an answer")
        pairs = list(itertools.combinations((uncited(run).strip() for run in runs), 2))
        result = Score(reason=f"{len(runs)} runs")
        _add_agreement(result, "rougeL", await asyncio.to_thread(_rouge_l, pairs))
        for score in tracked:
            _add_spread(result, score, runs)
        if compare:
            figures = await compare(pairs)
            f1 = [1 if a == b else row["f1"] for (a, b), row in zip(pairs, figures, strict=True)]
            _add_agreement(result, "bert_score", f1)
            result.reason = f"{result.reason}{similarity.cut_notice(figures)}"
        return result

    settings = similarity.bert_settings(bert.model, bert.layer, bert.baseline) if bert else None
    return metric(needs=["answer"], keys=keys, scope="runs", compare=settings)(across)


def _tracked(name: str, others: Scales) -> _Tracked:
    known = {owner: (owner, next(iter(keys))) for owner, keys in others.items()}
    known |= {f"{owner}.{key}": (owner, key) for owner, keys in others.items() for key in keys}
    if name not in known:
        nearest = get_close_matches(name, known, n=1)
        hint = f"did you mean '{nearest[0]}'?" if nearest else "name it under the task's metrics"
        raise JobError(f"the task has no score '{name}'; {hint}")
    owner, key = known[name]
    return _Tracked(name.replace(".", "_"), owner, key, others[owner][key])


def _rouge_l(pairs: list[tuple[str, str]]) -> list[float]:
    """Two answers without words agree if they are the same."""
    scorer = rouge_scorer(("rougeL",))
    return [scorer.score(a, b)["rougeL"].fmeasure if words(a) else float(a == b) for a, b in pairs]


def _add_agreement(result: Score, key: str, values: list[float]) -> None:
    result.values[key] = statistics.fmean(values)
    result.details[key] = _statistics(values)
    result.reason = f"{result.reason}; {key} between answers is {_range_text(values)}"


def _add_spread(result: Score, score: _Tracked, runs: list[Sample]) -> None:
    outcomes = (run.scores[score.metric].values for run in runs)
    values = [outcome[score.key] for outcome in outcomes if score.key in outcome]
    in_part = f" in the {len(values)} that have it" if len(values) < len(runs) else ""
    if len(values) < 2:
        result.reason = f"{result.reason}; fewer than two have {score.label}"
        return
    figures = result.details[score.label] = _statistics(values)
    result.values |= {key: figures[key.rpartition("_")[2]] for key in score.keys}
    result.reason = f"{result.reason}; {score.label} is {_range_text(values)}{in_part}"


def _statistics(values: list[float]) -> dict[str, Any]:
    mean, stddev = statistics.fmean(values), statistics.pstdev(values)
    lower, median, upper = np.percentile(values, (25, 50, 75)).tolist()
    return {
        "values": values,
        "mean": mean,
        "median": median,
        "stddev": stddev,
        "range": max(values) - min(values),
        "iqr": upper - lower,
        "index": mean / (1 + stddev),
    }


def _range_text(values: list[float]) -> str:
    low, high = f"{min(values):.2f}", f"{max(values):.2f}"
    return low if low == high else f"{low} to {high}"

"""What `results.yml` says about a task."""

import math
from collections import Counter
from typing import Any

from harness.estimates import estimate
from harness.metrics import Scale
from harness.planning.plan import Plan
from harness.stages.scoring import Scorer

FORMAT_VERSION = 1
_COMMONEST_REASONS = 3


def task_results(plan: Plan) -> dict[str, Any]:
    metrics = {}
    for scorer in plan.scorers:
        scores = {key: _score(plan, scorer, key) for key in _keys(plan, scorer)}
        metrics[_result_name(plan, scorer)] = {"scores": scores}
    return {"metrics": metrics}


def task_record(plan: Plan) -> dict[str, Any]:
    """What the scores rest on, so that two runs can be told apart without their plugins."""
    corpus = plan.retrieval and plan.retrieval.corpus
    return {
        "type": plan.type,
        "complete": is_complete(plan),
        "samples": len(plan.samples),
        "top_k": plan.retrieval and plan.retrieval.top_k,
        "context_k": plan.context_k,
        "corpus_hash": corpus.hash if corpus else None,
        "queries_hash": plan.queries_hash,
        "metrics": {
            scorer.name: {
                "result_name": _result_name(plan, scorer),
                "hash": scorer.hash,
                "keys": {key: _scale_record(scorer.scale(key)) for key in _keys(plan, scorer)},
                "skipped": _reasons(plan, scorer, "skipped"),
                "failed": _reasons(plan, scorer, "failed"),
            }
            for scorer in plan.scorers
        },
    }


def is_complete(plan: Plan) -> bool:
    statuses = [score.status for sample in plan.samples for score in sample.scores.values()]
    return statuses.count("failed") / len(statuses) <= plan.task.max_failed


def _result_name(plan: Plan, scorer: Scorer) -> str:
    """The job's name, except where NVIDIA's toolkit has another."""
    if scorer.config.type != "pytrec_eval" or not scorer.name.startswith("retriever_"):
        return scorer.name
    prefix = "retriever" if plan.type == "retriever" else "retriever_retriever"
    return f"{prefix}.{scorer.name.removeprefix('retriever_')}"


def _keys(plan: Plan, scorer: Scorer) -> list[str]:
    returned = (key for sample in plan.samples for key in sample.scores[scorer.name].values)
    return list(scorer.metric.keys or dict.fromkeys(returned)) or [scorer.first_key]


def _score(plan: Plan, scorer: Scorer, key: str) -> dict[str, Any]:
    scale = scorer.scale(key)
    outcomes = [(sample.scores[scorer.name], sample.group) for sample in plan.samples]
    scored = sum(key in score.values for score, _ in outcomes)
    failed = sum(score.status == "failed" for score, _ in outcomes)
    if scorer.config.unscored == "exclude" or not scored:
        outcomes = [(score, group) for score, group in outcomes if key in score.values]
    values = [score.values.get(key, scale.worst) for score, _ in outcomes]
    figure = estimate(values, [group for _, group in outcomes], scale)
    return {
        "value": figure.value,
        "stats": {
            "count": len(plan.samples),
            "scored": scored,
            "skipped": len(plan.samples) - scored - failed,
            "failed": failed,
            "stddev": figure.stddev,
            "stderr": figure.stderr,
            "ci95": figure.ci95 and list(figure.ci95),
        },
    }


def _scale_record(scale: Scale) -> dict[str, Any]:
    return {
        "range": [None if math.isinf(end) else end for end in (scale.low, scale.high)],
        "higher_is_better": scale.higher_is_better,
        "total": scale.total,
    }


def _reasons(plan: Plan, scorer: Scorer, status: str) -> list[dict[str, Any]]:
    scores = (sample.scores[scorer.name] for sample in plan.samples)
    reasons = Counter(score.reason for score in scores if score.status == status)
    return [{"reason": it, "count": count} for it, count in reasons.most_common(_COMMONEST_REASONS)]

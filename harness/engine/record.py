"""What `results.yml` has under `tasks.<name>`."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from harness.analysis.preference import pair_counts
from harness.analysis.sheet import context_size
from harness.analysis.stats.estimates import estimate
from harness.core.metrics import Scale
from harness.core.records import Json, Sample, Score
from harness.engine.planning.dataset import labels_hash
from harness.engine.planning.plan import Plan
from harness.engine.planning.unjudged import unjudged_record
from harness.engine.stages.baseline import BaselineAnswers
from harness.engine.stages.corpus import Corpus
from harness.engine.stages.generation import Generation
from harness.engine.stages.scoring import Scorer
from harness.engine.stages.stage import find_stage
from harness.job.forms import TREC_MEASURES
from harness.plugin.catalogue import meanings

_MAX_REASONS = 3


class _ScoreCounts:
    """The keys that a metric returned, and its reasons for giving no score."""

    def __init__(self) -> None:
        self.keys: dict[str, None] = {}
        self.reasons: defaultdict[str, Counter[str | None]] = defaultdict(Counter)

    def add(self, score: Score) -> None:
        self.keys |= dict.fromkeys(score.values)
        if score.status != "scored":
            self.reasons[score.status][score.reason] += 1


def _most_common(reasons: Counter[str | None]) -> list[Json]:
    found = reasons.most_common(_MAX_REASONS)
    return [{"reason": reason, "count": count} for reason, count in found]


def task_record(plan: Plan, samples: Sequence[Sample]) -> Json:
    """What the scores depend on, so that two runs can be compared without loading their plugins."""
    corpus = plan.retrieval and plan.retrieval.corpus
    tallies = {scorer.name: _ScoreCounts() for scorer in plan.scorers}
    most_passages, failed, ids = 0, 0, set[str]()
    errors = Counter[str | None]()
    for sample in samples:
        ids.add(sample.id)
        most_passages = max(most_passages, len(sample.passages or ()))
        for name, tally in tallies.items():
            tally.add(sample.scores[name])
            # A sample without its answer is missing from the run, even if its retrieval is scored.
            failed += bool(sample.error) or sample.scores[name].status == "failed"
        if sample.error:
            errors[sample.error] += 1
    context_k, top_k = plan.context_k, plan.retrieval.top_k if plan.retrieval else None
    if context_k and top_k:
        context_k = min(context_k, max(top_k, most_passages))  # a document may be many chunks
    return {
        "type": plan.type,
        "complete": failed / (len(samples) * len(tallies)) <= plan.config.max_failed,
        "samples": len(samples),
        "errors": _most_common(errors),
        "regenerated": bool(plan.retrieval or find_stage(plan.stages, Generation)),
        "top_k": top_k,
        "context_k": context_k,
        "primary": plan.config.primary and plan.config.primary.score,
        "margin": plan.config.primary and plan.config.primary.margin,
        "slices": list(plan.config.slices),
        "format": plan.config.dataset.format,
        "gold_passages": plan.gold_passages,
        "corpus_hash": corpus.hash if corpus else None,
        "chunks": _chunk_record(corpus, samples) if corpus else None,
        "index_overlap": _overlap_record(plan.retrieval.overlaps if plan.retrieval else ()),
        **unjudged_record(plan, samples),
        # A launcher may have run only some of the queries.
        "queries_hash": labels_hash(sample for sample in plan.samples if sample.id in ids),
        "metrics": {
            s.name: _metric_record(plan, s, tallies[s.name]) | _relative_record(plan, s, samples)
            for s in plan.scorers
        },
    }


def _chunk_record(corpus: Corpus, samples: Sequence[Sample]) -> Json | None:
    """With the mean size of a context, since larger chunks find more by merely showing more."""
    record = corpus.chunk_record()
    return record and record | {"context": context_size(samples)}


def _overlap_record(overlaps: Sequence[float]) -> Json | None:
    if not overlaps:
        return None
    found = estimate(np.array(overlaps), np.arange(len(overlaps)), Scale(0, 1))
    return {"value": found.value, "ci95": found.ci95 and list(found.ci95), "queries": len(overlaps)}


def _metric_record(plan: Plan, scorer: Scorer, tally: _ScoreCounts) -> Json:
    keys = list(scorer.metric.keys or tally.keys) or scorer.keys
    role = scorer.metric.role
    # With these, a comparison can score the stored rankings again.
    settings = scorer.config.model_dump(include={"params", "threshold"})
    return {
        "type": scorer.config.type,
        "result_name": _result_name(plan, scorer),
        **meanings(scorer.metric, keys),
        **(settings if scorer.config.type == TREC_MEASURES else {}),
        **scorer.hashes,
        "judges": scorer.judges,
        **({"examples": list(scorer.examples)} if scorer.examples else {}),
        "unscored": scorer.config.unscored,
        "role": asdict(replace(role, key=role.key or keys[0])) if role else None,
        "keys": {key: _scale_record(scorer.scale(key)) for key in keys},
        "skipped": _most_common(tally.reasons["skipped"]),
        "failed": _most_common(tally.reasons["failed"]),
    }


def _relative_record(plan: Plan, scorer: Scorer, samples: Sequence[Sample]) -> Json:
    stage = find_stage(plan.stages, BaselineAnswers)
    if not (stage and scorer.is_relative):
        return {}
    pairs = pair_counts(scorer.name, samples) if scorer.config.type == "preference" else {}
    return {"against": stage.against} | ({"pairs": pairs} if pairs else {})


def _result_name(plan: Plan, scorer: Scorer) -> str:
    """The job's name, except where NVIDIA's toolkit has another."""
    if scorer.config.type != TREC_MEASURES or not scorer.name.startswith("retriever_"):
        return scorer.name
    prefix = "retriever" if plan.type == "retriever" else "retriever_retriever"
    return f"{prefix}.{scorer.name.removeprefix('retriever_')}"


def _scale_record(scale: Scale) -> Json:
    return {
        "range": [None if math.isinf(end) else end for end in (scale.low, scale.high)],
        "higher_is_better": scale.higher_is_better,
        "total": scale.total,
    }

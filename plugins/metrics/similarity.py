"""How close the answer's meaning is to a reference's."""

import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np
from pydantic import PositiveInt

from harness import Embedder, Metric, Sample, Scale, Score, metric
from harness.plugins.metrics._answers import shortened, uncited
from harness.text import composed

Compare = Callable[[Sequence[tuple[str, str]]], Awaitable[list[dict[str, float]]]]
BERT_MODEL = "google-bert/bert-base-multilingual-cased"
_LONGEST_QUOTE = 60


@metric(needs=["answer", "references"], scale=Scale(-1, 1))
async def semantic_similarity(sample: Sample, embedder: Embedder) -> Score:
    """How close the answer is in meaning to the reference answer, by the cosine of their embeddings."""
    if not (answer := uncited(sample)).strip():
        return Score(values={"semantic_similarity": 0}, reason="the answer is empty")
    vectors = (await embedder.embed([answer, *map(composed, sample.references)])).astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1)
    if not lengths.all():
        return Score(status="failed", reason="the embedder gave a vector of zeros")
    cosines = vectors[1:] @ vectors[0] / (lengths[1:] * lengths[0])
    best, reference = cosines.max(), sample.references[cosines.argmax()]
    reason = f"cosine {best:.2f} with the reference '{shortened(reference, _LONGEST_QUOTE)}'"
    details = {"reference": reference}
    return Score(values={"semantic_similarity": best}, reason=reason, details=details)


def bert_score(
    *, model: str = BERT_MODEL, layer: PositiveInt | None = None, baseline: str | None = None
) -> Metric:
    async def score(sample: Sample, compare: Compare) -> Score:
        """How close the answer's words are in meaning to the reference answer's (BERTScore F1)."""
        if not (answer := uncited(sample)).strip():
            return Score(values={"bert_score": 0}, reason="the answer is empty")
        results = await compare([(answer, composed(text)) for text in sample.references])
        best = max(results, key=lambda result: result["f1"])
        reference = sample.references[results.index(best)]
        precision, recall = best["precision"], best["recall"]
        return Score(
            values={"bert_score": best["f1"]},
            reason=f"precision {precision:.2f} and recall {recall:.2f} against "
            f"'{shortened(reference, _LONGEST_QUOTE)}'{cut_notice(results)}",
            details={"reference": reference, "precision": precision, "recall": recall},
        )

    keys, settings = {"bert_score": bert_scale(baseline)}, bert_settings(model, layer, baseline)
    return metric(needs=["answer", "references"], keys=keys, compare=settings)(score)


def bert_settings(model: str, layer: int | None, baseline: str | None) -> dict[str, Any]:
    return {"kind": "bert_score", "model_id": model, "layer": layer, "baseline": baseline}


def bert_scale(baseline: str | None) -> Scale:
    return Scale(-math.inf if baseline else -1, 1)


def cut_notice(results: list[dict[str, float]]) -> str:
    cut = max(result["cut"] for result in results)
    return f"; BERTScore read only the first {cut} tokens of a text" if cut else ""

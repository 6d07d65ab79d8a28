"""Whether the passages answer the query, with no labels and no judge."""

from harness import Metric, Sample, Scale, Score, metric, note
from harness.plugins.metrics.similarity import Compare

_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
_KEYS = {"first": Scale(0, 1), "best": Scale(0, 1)}
_RELEVANT = 0.5


def passage_relevance(*, model: str = _MODEL) -> Metric:
    async def score(sample: Sample, compare: Compare) -> Score:
        """How relevant the retrieved passages are to the question, as rated by a local model.

        first: How relevant the first retrieved passage is to the question, by a local model.
        best: How relevant the best retrieved passage is to the question, by a local model.
        """
        if not sample.context:
            return Score(values=dict.fromkeys(_KEYS, 0), reason="no passage was retrieved")
        texts = [text for text in sample.contexts if text.strip()]
        results = await compare([(sample.query, text) for text in texts])
        if any(result["cut"] for result in results):
            note(
                "passage_relevance reads only the beginning of a very long passage; use `chunking`"
            )
        by_text = {text: result["relevance"] for text, result in zip(texts, results, strict=True)}
        values = [by_text.get(text, 0) for text in sample.contexts]
        best = max(values)
        passages = [
            {"id": passage.id, "grade": round(value, 2), "relevant": value >= _RELEVANT}
            for passage, value in zip(sample.context, values, strict=True)
        ]
        return Score(
            values={"first": values[0], "best": best},
            reason=f"the best of {len(values)} passages is at rank {values.index(best) + 1}",
            details={"passages": passages},
        )

    settings = {"kind": "relevance", "model_id": model}
    return metric(needs=["query", "contexts"], keys=_KEYS, compare=settings)(score)

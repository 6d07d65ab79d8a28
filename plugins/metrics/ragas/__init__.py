"""The metrics of the real ragas library, with its calls sent through the gateway."""

import math
import os
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict, Unpack

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

import harness
from harness import JobError, Metric, Role, Sample, Scale, Score

# ragas reads this when it is imported, which happens only when a job needs it.
os.environ["RAGAS_DO_NOT_TRACK"] = "true"

_SHARE = Scale(0, 1)
Name = Literal[
    "faithfulness", "answer_correctness", "answer_relevancy", "answer_similarity", "context_recall",
    "context_precision", "answer_accuracy", "context_relevance", "response_groundedness",
    "context_entity_recall", "noise_sensitivity",
]  # fmt: skip


class Options(TypedDict, total=False):
    weights: Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=2)]
    beta: PositiveFloat
    strictness: PositiveInt
    threshold: float
    mode: Literal["relevant", "irrelevant"]


@dataclass(frozen=True)
class _Spec:
    ragas_class: str
    needs: str
    summary: str
    options: tuple[str, ...] = ()
    scale: Scale = _SHARE
    role: Role | None = None
    ratings: tuple[int, ...] = ()  # those that its prompts allow
    about_claims: bool = False  # then an empty answer is skipped, and not scored 0


_SPECS: dict[Name, _Spec] = {
    "faithfulness": _Spec("Faithfulness", "query answer contexts judge",
        "the share of the answer's claims that the retrieved passages support",
        role=Role("supported", 1, order=1), about_claims=True),
    "answer_correctness": _Spec("AnswerCorrectness", "query answer references judge embedder",
        "how well the answer matches the reference answer, in its claims and its meaning",
        options=("weights", "beta"), role=Role("correct", order=4)),
    "answer_relevancy": _Spec("AnswerRelevancy", "query answer judge embedder",
        "how close the question is to questions that a judge guesses from the answer",
        options=("strictness",), scale=Scale(-1, 1)),
    "answer_similarity": _Spec("SemanticSimilarity", "answer references embedder",
        "how close the answer is in meaning to the reference answer",
        options=("threshold",), scale=Scale(-1, 1)),
    "context_recall": _Spec("ContextRecall", "query references contexts judge",
        "the share of the reference answer's claims that the retrieved passages support",
        role=Role("evidence_found", order=1)),
    "context_precision": _Spec("ContextPrecision", "query references contexts judge",
        "whether the passages that lead to the reference answer are ranked above the rest"),
    "answer_accuracy": _Spec("AnswerAccuracy", "query answer references judge",
        "how well the answer agrees with the reference answer, as rated by a judge",
        role=Role("correct", order=3), ratings=(0, 2, 4)),
    "context_relevance": _Spec("ContextRelevance", "query contexts judge",
        "how relevant the retrieved passages are to the question, as rated by a judge",
        role=Role("evidence_found", order=5), ratings=(0, 1, 2)),
    "response_groundedness": _Spec("ResponseGroundedness", "answer contexts judge",
        "how far the retrieved passages support the answer, as rated by a judge",
        role=Role("supported", 0.75, order=3), ratings=(0, 1, 2)),
    "context_entity_recall": _Spec("ContextEntityRecall", "references contexts judge",
        "the share of the reference answer's names, places and dates that are in the passages"),
    "noise_sensitivity": _Spec("NoiseSensitivity", "query answer references contexts judge",
        "the share of the answer's claims that are wrong and were taken from a passage",
        options=("mode",), scale=Scale(0, 1, higher_is_better=False), about_claims=True),
}  # fmt: skip


def ragas(*, metric: Name, **options: Unpack[Options]) -> Metric:
    """A metric of the ragas library."""
    spec = _SPECS[metric]
    if unknown := options.keys() - set(spec.options):
        taken = ", ".join(spec.options) or "nothing"
        raise JobError(f"{metric} does not take '{min(unknown)}'; it takes: {taken}")
    needs, scale = spec.needs.split(), spec.scale
    if metric == "answer_correctness":
        by_facts, by_similarity = options.get("weights", (0.75, 0.25))
        if not by_facts + by_similarity:
            raise JobError("one of the weights must be above 0")
        scale = Scale(0 - by_similarity / (by_facts + by_similarity), 1)  # a cosine may be negative
        needs = needs if by_similarity else needs[:-1]

    async def score(sample: Sample, **models: Any) -> Score:
        from harness.plugins.metrics.ragas.bridge import Bridge

        if outcome := _for_empty_input(sample, metric):
            return outcome
        bridge = Bridge(models.get("judge"), models.get("embedder"), spec.ratings)
        value = await bridge.score(spec.ragas_class, dict(options), _inputs(sample, needs))
        details = {"replies": bridge.replies} if bridge.replies else {}
        if math.isnan(value):
            reason = "the judge found no statement to check"
            return Score(status="skipped", reason=reason, details=details)
        reason = bridge.reason() or spec.summary
        return Score(values={metric: value}, reason=reason, details=details)

    score.__doc__ = f"{spec.summary.capitalize()} (ragas)."
    keys: dict[str, Scale] = {metric: scale}
    return harness.metric(needs=needs, keys=keys, prepare=_import_ragas, role=spec.role)(score)


def _import_ragas() -> None:
    import harness.plugins.metrics.ragas.bridge  # noqa: F401


def _for_empty_input(sample: Sample, name: Name) -> Score | None:
    """ragas raises on these. Leaving them out would reward a system for returning nothing."""
    needs = _SPECS[name].needs.split()
    if "answer" in needs and not (sample.answer or "").strip():
        if _SPECS[name].about_claims:
            return Score.skipped("the answer is empty, so it makes no statement")
        return Score(values={name: 0}, reason="the answer is empty")
    if "contexts" in needs and not "".join(sample.contexts).strip():
        if name == "noise_sensitivity":
            return Score.skipped("the context is empty, so it holds no noise")
        return Score(values={name: 0}, reason="the context is empty")
    return None


def _inputs(sample: Sample, needs: list[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "query": ("user_input", sample.query),
        "answer": ("response", sample.answer if "answer" in needs else None),
        "references": ("reference", next(iter(sample.references), None)),  # ragas takes one
        "contexts": ("retrieved_contexts", sample.contexts),
    }
    return dict(fields[name] for name in needs if name in fields)

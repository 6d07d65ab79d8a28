"""Whether the context supports the answer, by a classifier instead of a judge."""

import statistics
from typing import Any, Literal, Unpack

from harness import JobError, Limits, Metric, Role, Sample, Scale, Score, Service, metric
from harness.plugins.metrics._answers import uncited
from harness.plugins.metrics.factual_consistency.context import Context, terms
from harness.plugins.metrics.factual_consistency.sentences import Claim, claims
from harness.plugins.metrics.factual_consistency.support import SUPPORTED, Finding, findings
from harness.plugins.metrics.similarity import Compare
from harness.text import composed

_KEY = "factual_consistency"
_MODELS = {
    "nli": "cross-encoder/nli-deberta-v3-xsmall",
    "hhem": "vectara/hallucination_evaluation_model",
}
_VECTARA = "https://api.vectara.io"
_ROUTE = "/v2/evaluate_factual_consistency"
_METHOD = 1  # in the hash: raise it when a change moves the scores, so that comparisons warn


def factual_consistency(
    *,
    backend: Literal["nli", "hhem", "vectara"] | None = None,
    model: str | None = None,
    trust_remote_code: bool = False,
    url: str | None = None,
    api_key: str | None = None,
    **limits: Unpack[Limits],
) -> Metric:
    backend = backend or ("hhem" if model == _MODELS["hhem"] else "nli")
    if backend != "vectara" and (url or api_key or limits):
        raise JobError("url, api_key and the limits on calls are for `backend: vectara`")

    async def score(
        sample: Sample, compare: Compare | None = None, service: Service | None = None
    ) -> Score:
        """How far the retrieved passages support the answer, as rated by a classifier."""
        stated = claims(composed(sample.answer or ""))
        if not stated:
            return Score.skipped("the answer makes no claim")
        if not "".join(sample.contexts).strip():
            found = [Finding(claim, 0, "the context is empty") for claim in stated]
            return _scored(0, found, "the context is empty")
        if service:
            return await _by_vectara(sample, service, model)
        assert compare
        return await (_by_hhem if backend == "hhem" else _by_sentences)(sample, stated, compare)

    access: dict[str, Any]
    if backend == "vectara":
        root = (url or _VECTARA).rstrip("/").removesuffix(_ROUTE).removesuffix("/v2")
        headers = {"x-api-key": api_key}
        access = {"service": {"name": "vectara", "url": root, "headers": headers, **limits}}
    else:
        settings = {"model_id": model or _MODELS[backend], "trust_remote_code": trust_remote_code}
        access = {"compare": {"kind": "entailment", **settings}}
    needs, keys = ["answer", "contexts"], {_KEY: Scale(0, 1)}
    role = Role("supported", order=2)
    return metric(needs=needs, keys=keys, definition=_METHOD, role=role, **access)(score)


async def _by_sentences(sample: Sample, stated: list[Claim], compare: Compare) -> Score:
    found = await findings(stated, Context(sample.contexts), compare)
    weights = [len(terms(claim.text)) for claim in stated]
    value = statistics.fmean([finding.support for finding in found], weights)
    return _scored(value, found, _summary(found))


async def _by_hhem(sample: Sample, stated: list[Claim], compare: Compare) -> Score:
    """HHEM is trained on whole answers. A context too long for it is scored by sentence."""
    blocks = Context(sample.contexts).blocks()
    by_sentences = await _by_sentences(sample, stated, compare)
    if len(blocks) > 1:
        by_sentences.reason = f"{by_sentences.reason}; scored by sentence, as the context is long"
        return by_sentences
    (whole,) = await compare([(blocks[0], uncited(sample))])
    by_sentences.values[_KEY] = whole["entailment"]
    by_sentences.reason = f"HHEM gives {whole['entailment']:.2f}; {by_sentences.reason}"
    return by_sentences


async def _by_vectara(sample: Sample, service: Service, model: str | None) -> Score:
    answer = Claim((sample.answer or "").strip(), uncited(sample))
    sources = [composed(text) for text in sample.contexts if text.strip()]
    body: dict[str, Any] = {"generated_text": answer.text, "source_texts": sources}
    if model:
        body["model_parameters"] = {"model_name": model}
    value, _ = await service.request(body, _probability, imitation=1.0, path=_ROUTE)
    reason = f"Vectara gives the whole answer {value:.2f}"
    return _scored(value, [Finding(answer, value, reason)], reason)


def _probability(reply: dict[str, Any]) -> float:
    value = reply["score"]
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ValueError(f"its score is {value!r:.50}, not a number from 0 to 1")
    return float(value)


def _summary(found: list[Finding]) -> str:
    supported = sum(finding.support >= SUPPORTED for finding in found)
    weakest = min(found, key=lambda finding: finding.support)
    example = f"; the weakest is '{weakest.claim.text}'" if supported < len(found) else ""
    return f"supported sentences: {supported} of {len(found)}{example}"


def _scored(value: float, found: list[Finding], reason: str) -> Score:
    details = {"claims": [finding.record() for finding in found]}
    return Score(values={_KEY: value}, reason=reason, details=details)

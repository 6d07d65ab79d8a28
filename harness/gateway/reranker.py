"""Scores passages against a query, at a NIM or a Cohere-style endpoint."""

import math
from collections.abc import Sequence
from typing import Any

from harness.gateway import imitation
from harness.gateway.batches import Batches, Texts
from harness.gateway.connection import Connection, Request
from harness.gateway.traffic import replies
from harness.hashing import digest


class Reranker:
    """`endpoint` and `address` describe the model."""

    def __init__(self, connection: Connection) -> None:
        self.endpoint, self.address = connection.endpoint, connection.address
        self._model = digest(connection.identity).hex()
        self._batches = Batches(connection, "rerank")

    async def rank(self, query: str, passages: Sequence[str]) -> list[tuple[int, float]]:
        """The position and the score of every passage, best first. Ties keep their order."""
        texts = [text or " " for text in passages]
        keys = [digest("rerank", self._model, query, text) for text in texts]

        def build(batch: Texts) -> Request[list[bytes]]:
            made_up = (
                {"index": n, "logit": imitation.vector(key)[0]} for n, key in enumerate(batch)
            )
            return Request(
                lambda: self._body(query, list(batch.values())),
                lambda reply: _scores(reply, len(batch)),
                "\n".join(f"{query} {text}" for text in batch.values()),
                lambda: {"rankings": list(made_up)},
            )

        outcomes = await self._batches.fetch(dict(zip(keys, texts, strict=True)), build)
        scores = [float(entry.reply) for entry in replies(outcomes, keys)]
        return sorted(enumerate(scores), key=lambda pair: -pair[1])

    def _body(self, query: str, texts: list[str]) -> dict[str, Any]:
        model = self.endpoint.model_id
        if repr(self.address).endswith("ranking"):
            passages = [{"text": text} for text in texts]
            return {
                "model": model,
                "query": {"text": query},
                "passages": passages,
                "truncate": "END",
            }
        return {"model": model, "query": query, "documents": texts, "top_n": len(texts)}


def _scores(reply: dict[str, Any], count: int) -> list[bytes]:
    items, field = ("rankings", "logit") if "rankings" in reply else ("results", "relevance_score")
    scores = {item["index"]: float(item[field]) for item in reply[items]}
    if scores.keys() != set(range(count)) or not all(map(math.isfinite, scores.values())):
        raise ValueError(f"no finite score for each of the {count} passages")
    return [repr(scores[index]).encode() for index in range(count)]

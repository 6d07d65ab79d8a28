"""An embedder that runs on this machine, with the same cache and usage count as a remote one."""

import asyncio
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from harness.gateway import imitation
from harness.gateway.batches import Texts
from harness.gateway.cache import Entry
from harness.gateway.embedder import Embedder, Role
from harness.gateway.onnx_model import OnnxModel
from harness.gateway.traffic import Outcomes, Traffic
from harness.gateway.usage import Amount, Meter, estimated_tokens
from harness.hashing import digest
from harness.job.schema import Endpoint

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_workers = ThreadPoolExecutor(_CORES, "embedder")


class LocalEmbedder(Embedder):
    """Each batch counts as a call, and reaches the cache when it is done."""

    def __init__(
        self, endpoint: Endpoint, model: OnnxModel, traffic: Traffic, meter: Meter
    ) -> None:
        super().__init__(endpoint, traffic, meter)
        self._model = model

    def _identity(self, role: Role) -> object:
        return digest(self._model.identity).hex()

    async def _fetch(self, texts: Texts, role: Role) -> Outcomes:
        return await self._traffic.fetch(texts, self._embed_all, self._meter)

    async def _embed_all(self, texts: Texts) -> Outcomes:
        outcomes: Outcomes = {}
        remaining = iter(texts.items())
        while batch := dict(itertools.islice(remaining, self.endpoint.batch_size)):
            self._traffic.raise_if_stopped()
            started, loop = time.monotonic(), asyncio.get_running_loop()
            results = await asyncio.gather(
                *(loop.run_in_executor(_workers, self._embed_one, *item) for item in batch.items())
            )
            seconds = time.monotonic() - started
            self._meter.paid(Amount(1, sum(tokens for _, tokens in results)), seconds)
            entries = {
                key: Entry(vector, 1 / len(batch), tokens, 0, seconds * 1000)
                for key, (vector, tokens) in zip(batch, results, strict=True)
            }
            outcomes |= self._traffic.keep("embed", self._meter, entries)
        return outcomes

    def _embed_one(self, key: bytes, text: str) -> tuple[bytes, int]:
        if self._traffic.dry_run:
            return np.array(imitation.vector(key), "<f4").tobytes(), estimated_tokens(text)
        vector, tokens = self._model.embed(text)
        return vector.tobytes(), tokens

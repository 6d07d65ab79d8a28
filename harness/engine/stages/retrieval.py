"""The retrieval stage: index, search, rerank, and look up the text."""

import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

from harness.core.console import note
from harness.core.errors import CallError, JobError
from harness.core.progress import Advance, progress
from harness.core.records import Passage, Sample
from harness.core.redaction import scrub
from harness.engine.stages.index import Index
from harness.engine.stages.missed import keep_context
from harness.engine.stages.pool import in_batches, together
from harness.engine.stages.stage import BulkStage
from harness.engine.stages.store import SampleStore
from harness.gateway.reranker import Reranker
from harness.plugin.protocols import Retriever

RETRIEVAL_FAILED = "retrieval failed"
_EVERY_HIT = 2**31


@dataclass(kw_only=True, eq=False)
class Retrieval(BulkStage):
    name = "retrieval"
    index: Index
    reuses_index: bool  # another variant made the index, and paid for it
    pipelines: dict[str, str]  # as resolved, and later as they ran
    reranker: Reranker | None  # None if there is none, or the retriever applies it
    top_k: int | None  # documents to keep
    depth: int | None  # documents to fetch: the reranker's candidates
    context_k: int
    ignore_identical_ids: bool
    overlaps: Sequence[float] = ()  # by query, how much of exact search's hits an index finds
    _failure: CallError | None = None  # of the whole index: it fails the rest of the launch too
    _finished: bool = False

    def __post_init__(self) -> None:
        self.retriever, self.corpus = self.index.retriever, self.index.corpus
        self.metered = self.retriever.metered
        only_ids = self.corpus is None and self.retriever.precomputed
        self.supplies = ("passages",) if only_ids else ("passages", "contexts")

    def clear(self, sample: Sample) -> None:
        sample.passages = sample.missed_passages = sample.steps = sample.error = None

    async def run(self, samples: SampleStore) -> SampleStore:
        return await self.rerank(await self.search(samples))

    async def search(self, samples: SampleStore) -> SampleStore:
        if self._finished:
            raise JobError("the index is closed; to launch more than once, pass lists of samples")
        async with self.index.lock:  # a launch beside this one must not search half an index
            self._failure = await self.index.build()
            with progress("searching", len(samples)) as advance:
                samples = await in_batches(samples, partial(self._search_batch, advance), at_once=1)
        self.pipelines |= self.index.pipelines
        return samples

    async def rerank(self, samples: SampleStore) -> SampleStore:
        if not self.reranker:
            return samples
        with progress("reranking", len(samples)) as advance:
            return await in_batches(samples, partial(together, work=self._rerank, advance=advance))

    async def finish(self, samples: Iterable[Sample]) -> None:
        if not self._finished:
            self._finished = True
            if self.depth and not self._failure:
                with suppress(CallError):
                    self.overlaps = await self.retriever.overlaps(self.depth)
            self.index.release()

    async def _search_batch(self, advance: Advance, samples: list[Sample]) -> None:
        try:
            if not self._failure:
                await self._search(samples)
        except CallError as error:
            self._failure = error
        for sample in samples:
            if self._failure and sample.passages is None and sample.error is None:
                _fail(sample, self._failure)
            if not self.reranker:
                self._keep_best(sample)
        advance(len(samples))

    async def _search(self, samples: Sequence[Sample]) -> None:
        """Ask for more until there are `depth` documents: chunks and dropped hits take up places."""
        k = self.depth + self.ignore_identical_ids if self.depth else _EVERY_HIT
        while samples:
            short = []
            for sample, hits in zip(samples, await self.retriever.search(samples, k), strict=True):
                if isinstance(hits, CallError):
                    _fail(sample, hits)
                    continue
                passages = self._resolved(sample, hits)
                if len(hits) >= k and len({hit.doc_id for hit in passages}) < (self.depth or 0):
                    short.append(sample)
                else:
                    sample.passages = _first_documents(passages, self.depth)
            samples, k = short, k * 2

    def _resolved(self, sample: Sample, hits: Iterable[Passage]) -> list[Passage]:
        passages: dict[str, Passage] = {}
        for hit in hits:
            own = hit.model_copy()  # a retriever may give the same object for two queries
            for passage in self.corpus.resolve(own) if self.corpus else [own]:
                if not (self.ignore_identical_ids and passage.doc_id == sample.id):
                    passages.setdefault(passage.id, passage)
        best = next(iter(passages.values()), None)
        if best and self.corpus and self.retriever.needs_corpus and best.doc_id not in self.corpus:
            raise JobError(
                f"the retriever returned '{best.doc_id}', which is not an id of the corpus"
            )
        return list(passages.values())

    async def _rerank(self, sample: Sample) -> None:
        if not sample.passages or not self.reranker:
            return
        candidates = sample.passages
        self._fill(candidates)
        if missing := next((hit for hit in candidates if hit.text is None), None):
            raise JobError(f"'{missing.id}' cannot be reranked: the corpus does not hold it")
        try:
            order = await self.reranker.rank(sample.query, sample.contexts)
        except CallError as error:
            sample.passages = None
            _fail(sample, error)
            return
        sample.passages = [candidates[n].model_copy(update={"score": score}) for n, score in order]
        self._keep_best(sample)

    def _keep_best(self, sample: Sample) -> None:
        if sample.passages is not None:
            sample.passages = _first_documents(sample.passages, self.top_k)
            self._fill(sample.passages[: self.context_k])
            keep_context(sample, self.context_k)

    def _fill(self, passages: Iterable[Passage]) -> None:
        if self.corpus:
            for passage in passages:
                self.corpus.fill(passage)
                if passage.text is None:
                    note("some hits are not in the corpus, so they have no text for the context")


@dataclass(frozen=True)
class Reranking(BulkStage):
    """What is left of retrieval for samples that were searched ahead."""

    retrieval: Retrieval

    async def run(self, samples: SampleStore) -> SampleStore:
        return await self.retrieval.rerank(samples)


class DryRunRetriever(Retriever):
    """In a dry run, replaces a retriever that might send something. Its hits are arbitrary."""

    _SAMPLE_SIZE = 10_000

    def __init__(self, real: Retriever) -> None:
        self.reranks = real.reranks
        self._passages: list[Passage] = []

    async def index(self, passages: Iterable[Passage]) -> None:
        self._passages = list(islice(passages, self._SAMPLE_SIZE))

    async def search(self, samples: Sequence[Sample], k: int) -> list[list[Passage]]:
        count = min(k, len(self._passages))
        return [random.Random(sample.id).sample(self._passages, count) for sample in samples]


def _first_documents(passages: list[Passage], count: int | None) -> list[Passage]:
    """The hits that rank above the best chunk of document number `count` + 1."""
    seen: set[str] = set()
    for rank, passage in enumerate(passages):
        seen.add(passage.doc_id)
        if count is not None and len(seen) > count:
            return passages[:rank]
    return passages


def _fail(sample: Sample, error: CallError) -> None:
    sample.error = scrub(f"{RETRIEVAL_FAILED}: {error}")

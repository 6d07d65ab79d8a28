"""Keeps the text of what a context should have held, so that the report can show it."""

import asyncio
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain, islice

from harness.core.console import note
from harness.core.errors import describe
from harness.core.records import HAS_EVIDENCE, RANK, Document, Passage, Sample, context_depth
from harness.core.text import words
from harness.engine.stages.corpus import Corpus
from harness.engine.stages.stage import BulkStage
from harness.engine.stages.store import SampleStore

_MAX_PASSAGES = 3
_MAX_CHARACTERS = 2000
_MAX_SEARCHED_HITS = 20  # for a quote of which no label names the document

Lookup = Callable[[str], Sequence[Passage]]  # a document's passages, by its id
Rank = Callable[[Passage], int | None]  # among a sample's hits


def keep_context(sample: Sample, context_k: int) -> None:
    """Only the passages that the generator and the judges see keep their text."""
    hits, by_document = sample.passages or [], defaultdict(list)
    for passage in hits[context_k:]:
        if passage.text:
            by_document[passage.doc_id].append(passage)

    def rank(passage: Passage) -> int:
        return next(place for place, hit in enumerate(hits, 1) if hit is passage)

    if by_document and (found := _missed(sample, context_k, by_document.__getitem__, rank, {})):
        sample.missed_passages = found
    for passage in hits[context_k:]:
        passage.text, passage.metadata = None, {}


@dataclass(eq=False)
class FindMissed(BulkStage):
    """Adds those of the retriever's corpus, or else of the dataset's documents.

    Long texts are cut only here, since a cut before their redaction could leave half an address.
    """

    name, metered = "finding missed passages", True
    source: Corpus | Iterable[Document]
    planned: SampleStore
    context_k: int | None
    holders: Mapping[str, list[str]]  # of each quote, by their ids

    async def run(self, samples: SampleStore) -> SampleStore:
        await asyncio.to_thread(self._fill, samples)
        _plain.cache_clear()
        return samples

    def _fill(self, samples: SampleStore) -> None:
        for position, sample in enumerate(samples):
            depth, rank = context_depth(sample, self.context_k), partial(self._rank, sample)
            found = _missed(sample, depth, self._passages, rank, self.holders)
            # A hit that was below the context says more than the whole document that it is from.
            hits = [hit for hit in sample.missed_passages or () if hit.metadata.get(HAS_EVIDENCE)]
            if not isinstance(self.source, Corpus):
                documents = {hit.doc_id for hit in hits}
                found = [*hits, *(own for own in found if own.doc_id not in documents)]
                for own in found[len(hits) :]:
                    if own.metadata[HAS_EVIDENCE] and sample.context:
                        # The hits had their texts, and none had the quote.
                        own.metadata[RANK] = None
            if found := found[:_MAX_PASSAGES] or sample.missed_passages or []:
                cut = [_excerpt(own, [*sample.evidence, *sample.references]) for own in found]
                samples[position] = sample.model_copy(update={"missed_passages": cut})

    def _rank(self, sample: Sample, passage: Passage) -> int | None:
        hits = enumerate(sample.passages or (), 1)
        if isinstance(self.source, Corpus):
            return next((place for place, hit in hits if hit.id == passage.id), None)
        return next((place for place, hit in hits if hit.doc_id == passage.doc_id), None)

    def _passages(self, doc_id: str) -> list[Passage]:
        if isinstance(self.source, Corpus):
            return self.source.passages_of(doc_id)
        return [Passage(id=doc_id, text=text)] if (text := self._texts.get(doc_id)) else []

    @cached_property
    def _texts(self) -> dict[str, str]:
        wanted = {*chain(*map(_relevant, self.planned), *self.holders.values())}
        try:
            return {each.id: each.text or "" for each in self.source if each.id in wanted}
        except Exception as error:  # the job did not need them, and its calls are paid for
            note(f"the report cannot show the passages that were missed: {describe(error)}")
            return {}


def _missed(
    sample: Sample, depth: int, lookup: Lookup, rank: Rank, holders: Mapping[str, list[str]]
) -> list[Passage]:
    """Those with a quote that the context lacks, then one of each relevant document that it lacks."""
    if sample.passages is None:
        return []
    context, relevant = sample.passages[:depth], _relevant(sample)
    found: dict[str, Passage] = {}

    def add(passage: Passage, has_evidence: bool) -> None:
        about = {RANK: rank(passage), HAS_EVIDENCE: has_evidence}
        found.setdefault(passage.id, passage.model_copy(update={"metadata": about, "score": None}))

    for quote in sample.evidence:
        if not _is_among(quote, [hit.text or "" for hit in context]):
            ids = [*relevant, *holders.get(quote, ())] or sample.ranking[:_MAX_SEARCHED_HITS]
            holding = (_holding(quote, _hits_first(sample, lookup(id))) for id in ids)
            for passage in next(filter(None, holding), ()):
                if not any(_stands_for(hit, passage) for hit in context):
                    add(passage, has_evidence=True)
    seen = {passage.doc_id for passage in (*context, *found.values())}
    for id in islice((id for id in relevant if id not in seen), _MAX_PASSAGES):
        if passages := lookup(id):
            add(_likeliest(sample, passages), has_evidence=False)
    return list(found.values())[:_MAX_PASSAGES]


def _relevant(sample: Sample) -> list[str]:
    """The highest grade first."""
    graded = sorted(sample.qrels, key=lambda id: -sample.qrels[id])
    needed = chain(*(sample.hops or ()), (id for id in graded if sample.qrels[id] > 0))
    return list(dict.fromkeys(needed))


def _stands_for(hit: Passage, passage: Passage) -> bool:
    """A system with chunks of its own may give one the id of the whole document."""
    return hit.text == passage.text if hit.text else hit.doc_id == passage.doc_id


def _is_among(quote: str, texts: Sequence[str]) -> bool:
    quickly = any(quote in text for text in texts)
    return quickly or any(_plain(quote) in _plain(text) for text in texts)


def _hits_first(sample: Sample, passages: Sequence[Passage]) -> list[Passage]:
    """Chunks that overlap may both have a quote."""
    ranks = {hit.id: rank for rank, hit in enumerate(sample.passages or ())}
    return sorted(passages, key=lambda passage: ranks.get(passage.id, math.inf))


def _holding(quote: str, passages: Sequence[Passage]) -> list[Passage]:
    """The passage that has the quote, or else the chunks that have its start and its end."""
    texts = [(passage, _plain(passage.text or "")) for passage in passages]
    if whole := [passage for passage, text in texts if _plain(quote) in text]:
        return whole[:1]
    wanted = words(quote)

    def at_edge(
        part: Callable[[int], list[str]], fits: Callable[[str, str], bool]
    ) -> Iterator[Passage]:
        pieces = (f" {' '.join(part(count))} " for count in range(len(wanted) - 1, 1, -1))
        return islice((own for piece in pieces for own, text in texts if fits(text, piece)), 1)

    starting = at_edge(lambda count: wanted[:count], str.endswith)
    return [*starting, *at_edge(lambda count: wanted[-count:], str.startswith)]


def _likeliest(sample: Sample, passages: Sequence[Passage]) -> Passage:
    """A document's best hit. If it has none, the chunk most like the query and its references."""
    first = _hits_first(sample, passages)[0]
    if len(passages) == 1 or any(hit.id == first.id for hit in sample.passages or ()):
        return first
    asked = {f" {word} " for word in words(" ".join([sample.query, *sample.references]))}
    return max(passages, key=lambda own: sum(map(_plain(own.text or "").__contains__, asked)))


def _excerpt(passage: Passage, quotes: Sequence[str]) -> Passage:
    """A long text is cut around the first of the quotes that it has."""
    text = passage.text or ""
    if len(text) > _MAX_CHARACTERS:
        patterns = (r"\W*".join(map(re.escape, words(quote)[:8])) for quote in quotes)
        places = (re.search(pattern, text, re.IGNORECASE) for pattern in patterns if pattern)
        place = next((found.start() for found in places if found), 0)
        start = max(place - _MAX_CHARACTERS // 4, 0)
        end = start + _MAX_CHARACTERS
        text = "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
    return passage.model_copy(update={"text": text})


@lru_cache(maxsize=10_000)  # many queries miss a chunk of the same long document
def _plain(text: str) -> str:
    """Without case and punctuation. The outer spaces keep a quote from matching inside a word."""
    return f" {' '.join(words(text))} "

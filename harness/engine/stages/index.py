"""A retriever with its corpus. The variants of a matrix share one where they can."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.core.errors import CallError
from harness.core.progress import Advance, progress
from harness.core.records import Passage
from harness.engine.stages.corpus import Corpus
from harness.gateway.traffic.usage import Meter
from harness.plugin.protocols import Retriever


@dataclass(eq=False)
class Index:
    """Built by the first plan that uses it, and closed when the last one releases it."""

    retriever: Retriever
    corpus: Corpus | None
    pipelines: dict[str, str]  # the files that the retriever saved last, by name
    meters: list[Meter]  # of the models that the retriever calls
    users: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # held while it is built or searched
    _built: bool = field(default=False, init=False)
    _failure: CallError | None = field(default=None, init=False)

    async def build(self) -> CallError | None:
        """Index the corpus, once. Returns the error that stopped that, if one did."""
        if not self._built and self.corpus is not None and self.retriever.needs_corpus:
            self._built = True
            try:
                with progress("indexing", len(self.corpus)) as advance:
                    await self.retriever.index(_WithProgress(self.corpus, advance))
            except CallError as error:
                self._failure = error
        return self._failure

    def release(self) -> None:
        self.users -= 1
        if not self.users:
            self.retriever.close()


class _WithProgress:
    """The corpus, counted as it is read. Each pass over it starts the count again."""

    def __init__(self, corpus: Corpus, advance: Advance) -> None:
        self._corpus, self._advance, self._read = corpus, advance, 0

    def __iter__(self) -> Iterator[Passage]:
        self._advance(-self._read)
        self._read = 0
        for passage in self._corpus:
            yield passage
            self._read += 1
            self._advance(1)

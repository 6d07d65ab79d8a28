import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pydantic import PositiveInt

from harness import Passage, Retriever, RetrieverSetup, Sample


class SharedWords(Retriever):
    """Ranks passages by the number of words that they share with the query."""

    metered = True  # it sends nothing, so a dry run may use it

    def __init__(self, setup: RetrieverSetup, *, shortest: PositiveInt = 4) -> None:
        self._word = re.compile(rf"\w{{{shortest},}}")
        self._holders: defaultdict[str, list[str]] = defaultdict(list)

    async def index(self, passages: Iterable[Passage]) -> None:
        for passage in passages:
            for word in self._words(passage.text or ""):
                self._holders[word].append(passage.id)

    async def search(self, samples: Sequence[Sample], k: int) -> list[list[Passage]]:
        return [self._hits(sample.query, k) for sample in samples]

    def _hits(self, query: str, k: int) -> list[Passage]:
        shared = Counter(id for word in self._words(query) for id in self._holders[word])
        return [Passage(id=id, score=count) for id, count in shared.most_common(k)]

    def _words(self, text: str) -> list[str]:
        return sorted(set(self._word.findall(text.lower())))  # sorted, so that ties never move

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from harness import JobError, Passage, Retriever, RetrieverSetup, Sample, note
from harness.plugins._files import lines

Run = dict[str, dict[str, float]]


class RunFile(Retriever):
    """The rankings in a TREC run file, made by any other system."""

    needs_corpus = False
    precomputed = metered = True

    def __init__(self, setup: RetrieverSetup, *, path: Path) -> None:
        self._run = _read_run(path)
        absent = [sample.id for sample in setup.samples if sample.id not in self._run]
        if len(absent) == len(setup.samples):
            raise JobError(f"{path} has none of the dataset's queries, such as '{absent[0]}'")
        if absent:
            note(
                f"{path} lacks some queries, which count as finding nothing "
                f"({len(absent):,}, such as '{absent[0]}')"
            )

    async def search(self, samples: Sequence[Sample], k: int) -> list[list[Passage]]:
        return [self._ranking(sample.id)[:k] for sample in samples]

    def _ranking(self, query: str) -> list[Passage]:
        # As in trec_eval: by score, then by id, both descending. The rank column plays no part.
        hits = sorted(((score, id) for id, score in self._run.get(query, {}).items()), reverse=True)
        return [Passage(id=id, score=score) for score, id in hits]


def _read_run(path: Path) -> Run:
    run: defaultdict[str, dict[str, float]] = defaultdict(dict)
    repeated = None
    for place, line in lines(path):
        cells = line.split()
        if line.startswith("#"):
            continue
        try:
            int(float(cells[3]))  # an id with a space in it would shift the columns
            query, document, score = cells[0], cells[2], float(cells[4])
        except (IndexError, OverflowError, ValueError):
            score = math.nan
        if not math.isfinite(score):
            raise JobError(
                f"{place}: expected `query Q0 document rank score tag`, found '{line[:60]}'"
            )
        if document in run[query]:
            repeated = repeated or place
        run[query][document] = max(score, run[query].get(document, score))
    if repeated:
        note(
            f"{repeated}: a document that is listed again for a query counts once, at its best score"
        )
    return dict(run)

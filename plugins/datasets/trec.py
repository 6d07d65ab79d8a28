from pathlib import Path

from harness import Dataset, DatasetSetup, JobError, Sample
from harness.plugins._files import lines
from harness.plugins.datasets._qrels import read_qrels


def trec(setup: DatasetSetup, *, topics: Path | None = None) -> Dataset:
    """A TREC qrels file, to score a run file against."""
    queries = _read_topics(topics) if topics else {}
    return Dataset(
        Sample(id=id, query=queries.get(id, ""), qrels=grades, place=str(setup.path))
        for id, grades in read_qrels(setup.path).items()
    )


def _read_topics(file: Path) -> dict[str, str]:
    queries: dict[str, tuple[str, str]] = {}
    for place, line in lines(file):
        id, tab, query = line.partition("\t")
        if not tab:
            raise JobError(f"{place}: expected a query id, a tab, and the query")
        first_query, first_place = queries.setdefault(id.strip(), (query.strip(), place))
        if first_query != query.strip():
            raise JobError(f"{first_place} and {place} differ, but share the id '{id}'")
    return {id: query for id, (query, _) in queries.items()}

"""Compares an approximate index with exact search over the vectors that it holds."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float64]
_QUERIES = 100
_ROWS_IN_A_PAGE = 16_384
_TIE = 1e-6


class Probe:
    """Keeps the vectors of a sample of the queries. Their order plays no part in the choice."""

    def __init__(self) -> None:
        self._vectors: dict[bytes, Vectors] = {}

    def offer(self, queries: Iterable[str], vectors: Iterable[Any]) -> None:
        for query, vector in zip(queries, vectors, strict=True):
            self._vectors[hashlib.sha256(query.encode()).digest()] = np.array(vector, np.float64)
            if len(self._vectors) > _QUERIES:
                del self._vectors[max(self._vectors)]

    def overlaps(self, store: Any, k: int) -> list[float]:
        """For each query, the share of its `k` nearest rows that the index finds. Ties count."""
        if not self._vectors:
            return []
        queries = np.stack([self._vectors[key] for key in sorted(self._vectors)])
        names = store.to_dict()["init_parameters"]
        id, field = names["primary_field"], names["vector_field"]
        found = store.client.search(
            store.collection_name,
            queries.tolist(),
            anns_field=field,
            search_params=store.search_params,
            limit=k,
            output_fields=[id],
        )
        hits = [[hit["entity"][id] for hit in each] for each in found]
        wanted = {name for each in hits for name in each}
        best, of_hit = np.empty((len(queries), 0)), dict[str, Vectors]()
        for page in _pages(store, [id, field]):
            vectors = np.array([row[field] for row in page], np.float64)
            scores = _nearness(queries, vectors, store.search_params["metric_type"])
            of_hit |= {
                it[id]: scores[:, at].copy() for at, it in enumerate(page) if it[id] in wanted
            }
            best = np.sort(np.hstack([best, scores]))[:, -k:]
        least = best[:, 0] - _TIE * np.abs(best[:, 0])
        return [
            sum(bool(of_hit[name][query] >= least[query]) for name in each) / best.shape[1]
            for query, each in enumerate(hits)
        ]


def _pages(store: Any, fields: list[str]) -> Iterator[list[dict[str, Any]]]:
    rows = store.client.query_iterator(store.collection_name, _ROWS_IN_A_PAGE, output_fields=fields)
    with closing(rows):
        while page := rows.next():
            yield page


def _nearness(queries: Vectors, vectors: Vectors, metric: str) -> Vectors:
    """Higher is nearer. What is the same for all rows of a query is left out."""
    products, lengths = queries @ vectors.T, np.linalg.norm(vectors, axis=1)
    if metric == "COSINE":
        products /= np.where(lengths, lengths, 1)
    elif metric == "L2":
        products -= lengths**2 / 2
    return products

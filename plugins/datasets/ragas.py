import hashlib
import math
from collections.abc import Iterator
from typing import Any

from harness import Dataset, DatasetSetup, Document, JobError, Passage, Sample, note
from harness.plugins._files import Row, as_text
from harness.plugins.datasets._tables import column_name, table_rows

# Each field, under its names in ragas today and before.
_COLUMNS = {
    "id": ("id",),
    "query": ("user_input", "question"),
    "answer": ("response", "answer"),
    "references": ("reference", "ground_truth", "ground_truths"),
    "contexts": ("retrieved_contexts", "contexts"),
    "context_ids": ("retrieved_context_ids",),
    "evidence": ("reference_contexts",),
    "relevant_ids": ("reference_context_ids",),
}
_FIELDS = {name: field for field, names in _COLUMNS.items() for name in names}


def ragas(setup: DatasetSetup) -> Dataset:
    """A ragas test set or evaluation set, with its old or its new column names."""
    documents: list[Document] = []
    samples = [
        _sample(row, place, documents) for place, row in table_rows(setup.path, _COLUMNS["query"])
    ]

    def corpus() -> Iterator[Document]:
        note(
            f"{setup.path} has no corpus, so the retriever searches the contexts that its rows hold"
        )
        yield from documents

    return Dataset(samples, corpus() if documents else None)


def _sample(row: Row, place: str, documents: list[Document]) -> Sample:
    values, metadata = _fields(row, place)
    for field in ("id", "query", "answer"):
        if len(values.get(field, ())) > 1:
            raise JobError(f"{place}: '{_COLUMNS[field][0]}' must be one text, not a list")
    if not values.get("query"):
        raise JobError(
            f"{place}: 'user_input' (or 'question') is missing; the columns are: {', '.join(row)}"
        )
    passages = _passages(values, "contexts", "context_ids", place)
    relevant = _passages(values, "evidence", "relevant_ids", place) or []
    # Without ids, nothing ties a reference context to the passages that some other system found.
    comparable = passages is None or {"relevant_ids", "context_ids"} <= values.keys()
    documents += [
        Document(it.id, it.text, place=place) for it in relevant + (passages or []) if it.text
    ]
    return Sample(
        id="".join(values.get("id", ())),
        query=values["query"][0],
        answer="".join(values["answer"]) if "answer" in values else None,
        references=list(filter(str.strip, values.get("references", ()))),
        passages=passages,
        qrels={passage.id: 1 for passage in relevant if comparable},
        evidence=list(filter(str.strip, values.get("evidence", ()))),
        metadata=metadata,
        place=place,
    )


def _fields(row: Row, place: str) -> tuple[dict[str, list[str]], Row]:
    """The texts of each field that the row has, and its other columns."""
    values: dict[str, list[str]] = {}
    metadata = {}
    for heading, cell in row.items():
        field = _FIELDS.get(column_name(heading))
        if field is None:
            metadata[heading] = cell
        elif not _is_missing(cell):
            texts = [
                as_text(item, place, heading)
                for item in (cell if isinstance(cell, list) else [cell])
            ]
            if field == "references":
                values[field] = list(dict.fromkeys(values.get(field, []) + texts))
            elif values.setdefault(field, texts) != texts:
                raise JobError(
                    f"{place}: {' and '.join(_COLUMNS[field])} are one column, but differ"
                )
    return values, metadata


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def _passages(
    values: dict[str, list[str]], of: str, named_by: str, place: str
) -> list[Passage] | None:
    texts, ids = values.get(of), values.get(named_by)
    if texts is None:
        return None if ids is None else [Passage(id=id) for id in ids]
    if ids is None:
        ids = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]
    if len(ids) != len(texts):
        raise JobError(f"{place}: {len(ids)} {_COLUMNS[named_by][0]} for {len(texts)} contexts")
    return [Passage(id=id, text=text) for id, text in zip(ids, texts, strict=True)]

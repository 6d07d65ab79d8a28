"""What the table formats share: the columns of labels, and a sample from each row."""

import ast
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from harness import Dataset, DatasetSetup, Document, JobError, Passage, Row, Sample, note
from harness.plugins._files import record_at

Columns = Mapping[str, Sequence[str]]
LABELS: Columns = {
    "history": ("history",),
    "answerable": ("answerable",),
    "source_id": ("source_id",),
    "source_quote": ("source_quote",),
    # Only on request: a column of that name is usually a category, and would widen every interval.
    "group": (),
}


def labelled(row: Row) -> Sample:
    """A sample with the row's query and labels."""
    query = row.text("query") or ""
    if not query.strip():
        raise JobError(f"{row.place}: the query is empty")
    references = [*(row.texts("references") or ()), *(row.texts("ground_truths") or ())]
    with record_at(row.place):
        sample = Sample(
            id=row.id("id"),
            group=row.id("group"),
            query=query,
            history=_turns(row.cells.get("history")),
            references=list(dict.fromkeys(filter(str.strip, references))),
            answerable=row.flag("answerable"),
            metadata=row.metadata,
            place=row.place,
        )
    # The source of an unanswerable question gave it its topic, and is no answer to it.
    if sample.answerable is not False:
        sample.qrels = dict.fromkeys(row.texts("source_id", numbers=True) or (), 1)
        sample.evidence = row.texts("source_quote") or []
    return sample


def _turns(cell: Any) -> Any:
    if isinstance(cell, str) and cell:
        with suppress(ValueError):
            return from_json(cell)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(cell)
    return cell or []


def one_row_each(setup: DatasetSetup, columns: Columns) -> Dataset:
    """A table with a sample in each row. Its contexts are its corpus."""
    documents: list[Document] = []
    rows = list(setup.tables.read(setup.path, {**columns, **LABELS}))
    # A blank or null cell is an empty answer, or nothing found.
    # A blank column is one not yet filled in.
    for field, nothing in (("answer", ""), ("contexts", [])):
        filled = any(row.cells.get(field, "") != "" for row in rows)
        for row in rows:
            if row.cells.get(field, "") == "" and not (
                nothing == [] and row.cells.get("context_ids")
            ):
                row.cells[field] = nothing if filled else None
    samples = [_sample(row, documents) for row in rows]

    def corpus() -> Iterator[Document]:
        note(
            f"{setup.path} has no corpus, so the retriever searches the contexts that its rows hold"
        )
        yield from documents

    return Dataset(samples, corpus() if documents else None)


def _sample(row: Row, documents: list[Document]) -> Sample:
    sample = labelled(row)
    sample.answer = row.text("answer")
    sample.passages = _passages(row, "contexts", "context_ids")
    relevant = _passages(row, "evidence", "relevant_ids") or []
    sample.evidence += [it.text for it in relevant if it.text and it.text.strip()]
    # Without ids, nothing ties a labelled document to the passages that some other system found.
    if sample.passages is not None and row.texts("context_ids", numbers=True) is None:
        sample.qrels = {}
    elif sample.passages is None or row.texts("relevant_ids", numbers=True):
        sample.qrels |= {passage.id: 1 for passage in relevant}
    documents += [
        Document(it.id, it.text, place=row.place)
        for it in relevant + (sample.passages or [])
        if it.text
    ]
    return sample


def _passages(row: Row, of: str, named_by: str) -> list[Passage] | None:
    texts, ids = row.texts(of), row.texts(named_by, numbers=True)
    if texts is None:
        return None if ids is None else [Passage(id=id) for id in ids]
    if ids is None:
        ids = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]
    if len(ids) != len(texts):
        raise JobError(f"{row.place}: {len(ids)} ids for {len(texts)} contexts")
    return [Passage(id=id, text=text) for id, text in zip(ids, texts, strict=True)]

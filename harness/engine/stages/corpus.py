"""A corpus, checked and held on disk for the length of a run."""

import json
import sqlite3
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator

from harness.core.console import note
from harness.core.errors import JobError
from harness.core.hashing import digest
from harness.core.progress import progress
from harness.core.records import Document, Json, Passage
from harness.core.text import word_starts
from harness.engine.stages.chunking import Chunker

_TABLES = """
CREATE TABLE documents (id TEXT PRIMARY KEY, hash BLOB, place TEXT);
CREATE TABLE passages (id TEXT PRIMARY KEY, doc_id TEXT, metadata TEXT, text TEXT);
CREATE INDEX by_document ON passages (doc_id);
"""


class Corpus:
    """Iterating gives the passages to index: documents or their chunks, but no empty ones."""

    def __init__(self, documents: Iterable[Document], chunker: Chunker | None) -> None:
        # An empty name makes a file that SQLite removes however the process ends.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_TABLES)
        self._chunker = chunker
        self._chunk_sizes: Counter[int] = Counter()  # chunks, by their number of words
        self._size = total = empty = 0
        with progress("reading the corpus") as advance, self._db:
            for number, document in enumerate(documents, 1):
                advance(1)
                fingerprint = digest(document.id, document.text)
                if not self._is_new(document, fingerprint, document.place or f"document {number}"):
                    continue
                total += int.from_bytes(fingerprint)  # a sum, so the order changes no hash
                if document.text.strip():
                    self._add(document)
                else:
                    empty += 1
        self.hash = digest(total).hex()
        if not self._size:
            raise JobError("the corpus holds no text")
        if empty:
            note(f"empty documents are not indexed, and cannot be retrieved (documents: {empty:,})")

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Passage]:
        query = "SELECT id, doc_id, metadata, text FROM passages ORDER BY rowid"
        for id, doc_id, metadata, text in self._db.execute(query):
            yield Passage(id=id, doc_id=doc_id, text=text, metadata=json.loads(metadata))

    def __contains__(self, doc_id: object) -> bool:
        return bool(self._db.execute("SELECT 1 FROM documents WHERE id = ?", (doc_id,)).fetchone())

    def chunk_record(self) -> Json | None:
        """How many chunks there are, and how long they are."""
        if not (sizes := self._chunk_sizes):
            return None
        (documents,) = self._db.execute("SELECT COUNT(DISTINCT doc_id) FROM passages").fetchone()
        median = statistics.median_low(sizes.elements())
        words = {"min": min(sizes), "median": median, "max": max(sizes)}
        return {"count": self._size, "documents": documents, "words": words}

    def ids(self) -> Iterator[str]:
        return (id for (id,) in self._db.execute("SELECT id FROM documents ORDER BY rowid"))

    def passages_of(self, doc_id: str) -> list[Passage]:
        rows = self._db.execute(
            "SELECT id, text FROM passages WHERE doc_id = ? ORDER BY rowid", (doc_id,)
        )
        return [Passage(id=id, doc_id=doc_id, text=text) for id, text in rows]

    def resolve(self, hit: Passage) -> list[Passage]:
        """A hit with the id of its document. A hit on a chunked document becomes all its chunks."""
        if self._chunker is None:
            return [hit]
        # A retriever that splits passages further names the passage as the hit's document.
        row = self._db.execute("SELECT doc_id FROM passages WHERE id = ?", (hit.doc_id,)).fetchone()
        if row:
            hit.doc_id = row[0]
            return [hit]
        chunks = "SELECT id FROM passages WHERE doc_id = ? ORDER BY rowid"
        rows = self._db.execute(chunks, (hit.id,))
        return [Passage(id=id, doc_id=hit.id, score=hit.score) for (id,) in rows] or [hit]

    def fill(self, hit: Passage) -> None:
        """Give a hit its whole text, unless its retriever did."""
        if hit.text is not None:
            return
        lookup = "SELECT text, metadata FROM passages WHERE id = ?"
        if row := self._db.execute(lookup, (hit.id,)).fetchone():
            hit.text, metadata = row
            if metadata != "{}":
                hit.metadata = json.loads(metadata) | hit.metadata
        elif hit.id in self:
            hit.text = ""

    def close(self) -> None:
        self._db.close()

    def _is_new(self, document: Document, fingerprint: bytes, place: str) -> bool:
        insert = "INSERT OR IGNORE INTO documents VALUES (?, ?, ?)"
        if self._db.execute(insert, (document.id, fingerprint, place)).rowcount:
            return True
        lookup = "SELECT hash, place FROM documents WHERE id = ?"
        first_fingerprint, first_place = self._db.execute(lookup, (document.id,)).fetchone()
        if first_fingerprint != fingerprint:
            raise JobError(f"{first_place} and {place} differ, but share the id '{document.id}'")
        return False

    def _add(self, document: Document) -> None:
        id, text = document.id, document.text
        parts = [(id, document.metadata, text)]
        if self._chunker:
            try:
                chunks = self._chunker(text)
            except JobError as error:
                raise JobError(f"document '{id}': {error}") from error
            if not chunks:
                note("some documents gave no chunk, so they cannot be retrieved")
            self._chunk_sizes.update(len(word_starts(chunk)) for chunk, _ in chunks)
            parts = [
                (f"{id}#{number}", document.metadata | place, chunk)
                for number, (chunk, place) in enumerate(chunks, 1)
            ]
        rows = [(name, id, json.dumps(about, default=str), part) for name, about, part in parts]
        self._db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", rows)
        self._size += len(rows)

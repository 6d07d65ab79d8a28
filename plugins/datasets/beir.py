import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath

from harness import Dataset, DatasetSetup, Document, JobError, Sample
from harness.plugins._files import File, Row, as_text, json_lines, text_field
from harness.plugins.datasets._beir_downloads import OFFICIAL, download, opened
from harness.plugins.datasets._qrels import read_qrels

# In these, each query is also a document of the corpus.
_SELF_MATCHING = ("arguana", "quora")


def beir(setup: DatasetSetup, *, mirror: str = OFFICIAL, md5: str | None = None) -> Dataset:
    """A BEIR folder or zip, or a BEIR id such as scifact, which is downloaded once."""
    folder: File = setup.path
    if not setup.path.exists():
        archive, part = download(setup.name, mirror, md5, setup.downloads)
        folder = _inside(opened(archive), part)
    elif zipfile.is_zipfile(setup.path):
        folder = _inside(opened(setup.path), "")
    elif setup.path.is_file():
        raise JobError(
            f"{setup.path}: expected a folder or a zip with corpus.jsonl, queries.jsonl and qrels/"
        )
    labels = folder / "qrels" / f"{setup.split}.tsv"
    if not labels.exists() and (folder / "qrels").exists():
        splits = ", ".join(sorted(file.name for file in (folder / "qrels").iterdir()))
        raise JobError(f"{labels}: no such split; the folder has {splits}")
    corpus = folder / "corpus.jsonl"
    return Dataset(
        _samples(folder / "queries.jsonl", labels),
        _documents(corpus) if corpus.exists() else None,
        ignore_identical_ids=PurePosixPath(setup.name).stem.lower() in _SELF_MATCHING,
    )


def _inside(root: zipfile.Path, part: str) -> zipfile.Path:
    found = [
        name.removesuffix("queries.jsonl")
        for name in root.root.namelist()
        if f"/{name}".endswith(f"/{part}/queries.jsonl" if part else "/queries.jsonl")
    ]
    if len(found) != 1:
        raise JobError(
            f"{root}: expected one folder with queries.jsonl, found: {', '.join(found) or 'none'}"
        )
    return zipfile.Path(root.root, found[0])


def _samples(file: File, labels: File) -> Iterator[Sample]:
    """The queries that the split labels."""
    qrels = read_qrels(labels)
    unseen = set(qrels)
    for place, row in json_lines(file):
        id = text_field(row, place, "_id", "id")
        if id in qrels:
            unseen.discard(id)
            query = text_field(row, place, "text")
            yield Sample(id=id, query=query, qrels=qrels[id], metadata=_metadata(row), place=place)
    if unseen:
        raise JobError(
            f"{labels} labels queries that {file} lacks ({len(unseen):,}, such as '{min(unseen)}')"
        )


def _documents(file: File) -> Iterator[Document]:
    for place, row in json_lines(file):
        title = as_text(row.get("title") or "", place, "title")
        text = "" if row.get("text", "") is None else text_field(row, place, "text")
        yield Document(
            text_field(row, place, "_id", "id"), f"{title} {text}".strip(), _metadata(row), place
        )


def _metadata(row: Row) -> Row:
    others = {key: value for key, value in row.items() if key not in ("_id", "id", "text", "title")}
    return (others.pop("metadata") if isinstance(others.get("metadata"), dict) else {}) | others

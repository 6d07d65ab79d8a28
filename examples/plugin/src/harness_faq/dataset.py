from harness import Dataset, DatasetSetup, Sample, read_documents

# The headings that each field may have. Every row needs the first field.
COLUMNS = {"question": ["question", "query"], "answer": ["answer"], "page": ["page", "source"]}


def faq(setup: DatasetSetup, *, pages: str = "pages") -> Dataset:
    """A folder with faq.csv, and the pages that answer its questions."""
    samples = [
        Sample(
            query=row.text("question") or "",
            references=row.texts("answer") or [],
            qrels={row.id("page"): 1} if row.id("page") else {},
            metadata=row.metadata,
            place=row.place,
        )
        for row in setup.tables.read(setup.path / "faq.csv", COLUMNS)
    ]
    return Dataset(samples, corpus=read_documents(setup.path / pages))

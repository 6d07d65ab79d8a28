"""Reads a table of samples: JSON Lines, a JSON list of rows, or a JSON object of parallel lists."""

from collections.abc import Iterator
from pathlib import Path

from harness import JobError
from harness.plugins._files import Row, as_row, json_lines, lines, read_json


def table_rows(file: Path, query_columns: tuple[str, ...]) -> Iterator[tuple[str, Row]]:
    """Each row with its place. The content decides the form, since `.json` is used for all three."""
    if file.suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise JobError(
            f"{file}: this format reads JSON and JSON Lines; save the table as one of them"
        )
    for place, row in _rows(file):
        queries = next((row[key] for key in row if column_name(key) in query_columns), None)
        if not isinstance(queries, list):
            yield place, row
            continue
        for key, column in row.items():
            if not isinstance(column, list) or len(column) != len(queries):
                raise JobError(
                    f"{place}: '{key}' must be a list of {len(queries)} items, one for each query"
                )
        for number in range(len(queries)):
            yield f"{place}: row {number + 1}", {key: column[number] for key, column in row.items()}


def column_name(heading: str) -> str:
    return "_".join(heading.lower().replace("-", " ").split())


def _rows(file: Path) -> Iterator[tuple[str, Row]]:
    first = next((line for _, line in lines(file)), "{}")
    whole_row = first.endswith("}") or (file.suffix.lower() == ".jsonl" and first != "{")
    if whole_row and not first.startswith("["):
        yield from json_lines(file)
        return
    content = read_json(file)
    if not isinstance(content, list):
        yield str(file), as_row(content, str(file))
        return
    for number, row in enumerate(content, 1):
        yield f"{file}: row {number}", as_row(row, f"{file}: row {number}")

"""Reads a table as users save it: CSV, JSON, JSON Lines or Parquet."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_jsonable_python

from harness.cells import as_list, unescaped
from harness.errors import JobError
from harness.job.reading import read_text

Columns = Mapping[str, Sequence[str]]
_Record = tuple[str, dict[str, Any]]

_SEPARATORS = (",", ";", "\t", "|")
_NO_SEPARATOR = "\x1f"
_ROWS_ABOVE_THE_HEADER = 20
_INDEX_COLUMN = re.compile(r"(unnamed_\d+|index_level_\d+)?")
_YES, _NO = ("true", "yes", "y", "1"), ("false", "no", "n", "0")


@dataclass(frozen=True)
class Row:
    """One row. A field whose column is absent, or whose cell is null, reads as None."""

    place: str  # file and line, for messages
    cells: dict[str, Any]  # by field
    metadata: dict[str, Any]  # the other columns, by heading

    def text(self, field: str) -> str | None:
        cell = self.cells.get(field)
        return None if cell is None else self._as_text(cell, field)

    def id(self, field: str) -> str:
        """Empty if there is none."""
        return (self.text(field) or "").strip()

    def texts(self, field: str, *, numbers: bool = False) -> list[str] | None:
        """A list, a list that was written as text, or one text. A blank cell reads as None."""
        cell = self.cells.get(field)
        if isinstance(cell, str):
            try:
                cell = as_list(cell, numbers) if cell.strip() else None
            except ValueError as error:
                raise JobError(f"{self.place}: '{field}' {error}") from None
        if cell is None:
            return None
        items = cell if isinstance(cell, list) else [cell]
        return [self._as_text(item, field) for item in items]

    def flag(self, field: str) -> bool | None:
        word = self.id(field).lower().removesuffix(".0")
        if word and word not in _YES + _NO:
            raise JobError(
                f"{self.place}: '{field}' must be true, false or empty, not '{word:.40}'"
            )
        return word in _YES if word else None

    def _as_text(self, cell: Any, field: str) -> str:
        """Ids and short answers are often saved as numbers."""
        if isinstance(cell, float) and cell.is_integer():
            return str(int(cell))
        if not isinstance(cell, str | int | float):
            raise JobError(f"{self.place}: '{field}' must be text, not {cell!r:.40}")
        return str(cell)


class Tables:
    """Reads tables. `renamed` gives the user's heading for a field, or for one of its usual names."""

    def __init__(self, renamed: Mapping[str, str] | None = None) -> None:
        self._renamed = {_plain(name): heading for name, heading in (renamed or {}).items()}
        self._known: set[str] = set()
        self._seen: set[str] = set()

    def read(self, path: Path, columns: Columns) -> Iterator[Row]:
        """`columns` gives the headings that each field may have. Every row needs the first field.

        Letter case, spaces and punctuation in headings do not count.
        """
        fields = self._fields(columns)
        first = next(iter(columns))
        keys = [heading for heading, field in fields.items() if field == first]
        for place, record in _records(path, keys):
            row, headings = Row(place, {}, {}), {}
            for heading, cell in record.items():
                name = _plain(heading)
                self._seen.add(name)
                if cell is None or (isinstance(cell, float) and math.isnan(cell)):
                    continue
                if (field := fields.get(name)) is None:
                    if cell != "" and not (heading.isascii() and _INDEX_COLUMN.fullmatch(name)):
                        row.metadata[heading] = cell
                elif row.cells.get(field, "") == "":
                    row.cells[field], headings[field] = cell, heading
                elif cell not in ("", row.cells[field]):
                    raise JobError(
                        f"{place}: '{headings[field]}' and '{heading}' are one column, but differ"
                    )
            if first not in row.cells:
                raise JobError(_missing(place, keys, record))
            yield row

    def unused(self) -> str | None:
        """What is wrong with the first renaming that had no effect on the tables read so far."""
        for name, heading in self._renamed.items():
            if not self._known:
                return "this format is not a table, so it has no columns to name"
            if name not in self._known:
                return f"'{name}' is not a column of this format; there are {', '.join(sorted(self._known))}"
            if _plain(heading) not in self._seen:
                return f"the file has no column '{heading}'"
        return None

    def _fields(self, columns: Columns) -> dict[str, str]:
        usual: dict[str, str] = {}
        chosen: dict[str, str] = {}
        for field, headings in columns.items():
            names = {_plain(name) for name in (field, *headings)}
            self._known |= names
            if own := names & self._renamed.keys():
                chosen |= {_plain(self._renamed[name]): field for name in own}
            else:
                usual |= {_plain(heading): field for heading in headings}
        return usual | chosen


def _plain(heading: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return "_".join(re.findall(r"[^\W_]+", words.casefold()))


def _missing(place: str, keys: Sequence[str], headings: Iterable[str]) -> str:
    wanted = " or ".join(f"'{key}'" for key in keys)
    return f"{place}: {wanted} is missing; the columns are: {', '.join(headings):.300}"


def _records(path: Path, keys: Sequence[str]) -> Iterator[_Record]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise JobError(f"{path}: is a spreadsheet; save it as CSV, in UTF-8")
    if suffix == ".parquet":
        return _parquet(path)
    text = read_text(path)
    # The content decides among the forms of JSON, since `.json` is used for all of them.
    if suffix in (".json", ".jsonl", ".ndjson") or text.lstrip().startswith(("{", "[")):
        return (row for place, value in _json(path, text) for row in _unpacked(place, value, keys))
    return _delimited(path, text, keys)


def _parquet(path: Path) -> Iterator[_Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            rows = pyarrow.parquet.ParquetFile(file).read().to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise JobError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    for number, row in enumerate(rows, 1):
        yield f"{path}: row {number}", to_jsonable_python(row, bytes_mode="base64", fallback=str)


def _json(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    first = lines[0][1].strip() if lines else "{}"
    by_line = first.endswith("}") or (path.suffix.lower() == ".jsonl" and first != "{")
    if not by_line or first.startswith("["):
        lines = [(0, text)]
    for number, line in lines:
        try:
            yield f"{path}:{number}" if number else str(path), from_json(line)
        except ValueError as error:
            inner = re.search(r"line (\d+) ", str(error))
            where = number or (inner[1] if inner else 1)
            problem = re.sub(r"line \d+ ", "", str(error))
            raise JobError(f"{path}:{where}: not valid JSON: {problem}") from None


def _unpacked(place: str, value: Any, keys: Sequence[str]) -> Iterator[_Record]:
    """The rows in a JSON value: a row, a list of rows, that under `data`, or parallel columns."""
    rows = value
    if isinstance(value, dict):
        column = next((cells for heading, cells in value.items() if _plain(heading) in keys), None)
        if isinstance(column, list | dict):
            rows = _transposed(place, value, column)
        elif column is None and isinstance(value.get("data"), list):
            rows = value["data"]
        else:
            yield place, value
            return
    if not isinstance(rows, list):
        raise JobError(f"{place}: expected a JSON object, found {value!r:.40}")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise JobError(f"{place}: row {number}: expected a JSON object, found {row!r:.40}")
        yield f"{place}: row {number}", row


def _transposed(place: str, table: dict[str, Any], first: Any) -> list[dict[str, Any]]:
    def labels(column: Any) -> list[Any] | None:
        if isinstance(column, dict):  # as pandas writes a column by default
            return list(column)
        return list(range(len(column))) if isinstance(column, list) else None

    wanted = labels(first) or []
    for heading, column in table.items():
        if labels(column) != wanted:
            raise JobError(
                f"{place}: '{heading}' must be a list of {len(first)} items, one for each row"
            )
    return [{heading: column[label] for heading, column in table.items()} for label in wanted]


def _delimited(path: Path, text: str, keys: Sequence[str]) -> Iterator[_Record]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator, above, header = _header(path, text, keys)
    if twice := next((it for it in header if it and header.count(it) > 1), None):
        raise JobError(f"{path}:{above + 1}: there are two columns named '{twice}'")
    width = max(number for number, heading in enumerate(header, 1) if heading)
    for line, cells in _lines(path, text, separator, above + 1):
        if not any(cells) or cells in (header, ["```"]):  # the latter ends a pasted block
            continue
        if len(cells) < width or any(cells[width:]):
            raise JobError(
                f"{path}:{line}: the header has {width} columns, and this row {len(cells)}; "
                f"a cell that holds {separator!r} or a line break needs double quotes around it"
            )
        yield f"{path}:{line}", dict(zip(header, map(unescaped, cells), strict=False))


def _header(path: Path, text: str, keys: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator, the number of lines above the header, and the first line that has a key."""
    top = [line.rstrip("\n") for line in islice(io.StringIO(text), _ROWS_ABOVE_THE_HEADER)]
    headings: list[str] = []
    for above, line in enumerate(top):
        splits = [(it, _split(line, it)) for it in _SEPARATORS]
        splits.sort(key=lambda split: -len(split[1]))
        for separator, cells in splits:
            if any(_plain(cell) in keys for cell in cells):
                # In a file of one column, a comma is part of the text.
                return separator if len(cells) > 1 else _NO_SEPARATOR, above, cells
        if not headings or (len(headings) == 1 and len(list(filter(None, splits[0][1]))) > 2):
            headings = list(filter(None, splits[0][1]))
    raise JobError(_missing(str(path), keys, headings) if headings else f"{path}: is empty")


def _split(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]
    return []


def _lines(path: Path, text: str, separator: str, skip: int) -> Iterator[tuple[int, list[str]]]:
    rest = islice(io.StringIO(text), skip, None)
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
    line = skip + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = skip + reader.line_num + 1
    except csv.Error:
        raise JobError(
            f"{path}:{line}: a quoted cell does not end as it should; a quote inside one is "
            'written twice, as in "say ""hi"""'
        ) from None

"""CSV that opens correctly in a spreadsheet, and `samples.csv`."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence

from harness.cells import escaped
from harness.diagnosis import diagnose
from harness.records import Sample
from harness.sheet import Sheet

_LONGEST_CELL = 32_000  # Excel spills a cell of more than 32,767 characters into the next row
_CUT = " [cut]"


def csv_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield "\ufeff"  # without it, Excel reads UTF-8 as its locale's code page
    yield _line(header)
    yield from map(_line, rows)


def sample_lines(sheet: Sheet[Sample]) -> Iterator[str]:
    """One flat row a sample. A score's cell is empty where it was skipped or failed."""
    fields = list(dict.fromkeys(name for sample in sheet.light for name in sample.metadata))
    metrics = list(sheet.record["metrics"])
    header = [
        *("id", "run", "group", "query", "answer", "references", "diagnosis"),
        *(column.label for column in sheet.columns),
        *(f"{metric}.{part}" for metric in metrics for part in ("status", "reason")),
        *("diagnosis.reason", "context_ids", "error"),
        *(f"metadata.{name}" for name in fields),
    ]
    rows = (
        [
            *(it.id, it.run, it.group, it.query, it.answer, "\n".join(it.references), found.cause),
            *(it.scores[column.metric].values.get(column.key) for column in sheet.columns),
            *(
                part
                for name in metrics
                for part in (it.scores[name].status, it.scores[name].reason)
            ),
            *(found.reason, "\n".join(passage.id for passage in it.context), it.error),
            *map(it.metadata.get, fields),
        ]
        for it, found in zip(sheet.rows, diagnose(sheet), strict=True)
    )
    return csv_lines(header, rows)


def _line(cells: Sequence[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, cells))
    return line.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    if not isinstance(value, str):
        return value
    units = value.encode("utf-16-le", "replace") if len(value) > _LONGEST_CELL / 2 else b""
    if len(units) > 2 * _LONGEST_CELL:
        value = units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + _CUT
    return escaped(value.replace("\x00", "\ufffd"))

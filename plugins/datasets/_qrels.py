"""Relevance labels, in TREC's four columns or BEIR's three."""

import csv
from collections import defaultdict

from harness import JobError
from harness.plugins._files import File, lines

_LARGEST_GRADE = 1000
_GRADE_HEADINGS = ("score", "relevance", "rel", "grade", "label")


def read_qrels(file: File) -> dict[str, dict[str, int]]:
    qrels: defaultdict[str, dict[str, int]] = defaultdict(dict)
    places: dict[tuple[str, str], str] = {}
    for place, line in lines(file):
        cells = _cells(line)
        if (
            not cells
            or line.startswith("#")
            or (not qrels and cells[-1].lower() in _GRADE_HEADINGS)
        ):
            continue
        if len(cells) not in (3, 4) or not all(cells):
            raise JobError(
                f"{place}: expected a query id, a document id and a grade, separated by tabs or "
                f"spaces (TREC's unused second column may be there too); found '{line[:60]}'"
            )
        query, document, grade = cells[0], cells[-2], _grade(cells[-1], place)
        first = places.setdefault((query, document), place)
        if qrels[query].setdefault(document, grade) != grade:
            raise JobError(f"{first} and {place} give '{document}' different grades for '{query}'")
    if not qrels:
        raise JobError(f"{file}: holds no labels")
    return dict(qrels)


def _cells(line: str) -> list[str]:
    if line.count("\t") < 2:
        return line.split()
    # Tabs let an id hold spaces, and BEIR writes its files with CSV quoting.
    return [cell.strip() for cell in next(csv.reader([line], delimiter="\t"))]


def _grade(text: str, place: str) -> int:
    try:
        grade = float(text)
    except ValueError:
        grade = float("nan")
    if not grade.is_integer() or abs(grade) > _LARGEST_GRADE:
        raise JobError(
            f"{place}: a grade is a whole number up to {_LARGEST_GRADE}, not '{text[:40]}'"
        )
    return int(grade)

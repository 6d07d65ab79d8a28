"""Reads users' files, with errors that give the file and the line."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from harness import JobError

File = Path | zipfile.Path
Row = dict[str, Any]
# As for a table.
_LONGEST_RECORD = 20_000_000  # characters
_LARGEST_FILE = 500_000_000  # bytes, of one that is read whole


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise JobError(f"{file}: is not UTF-8 text; save it as UTF-8") from None
    except FileNotFoundError:
        raise JobError(f"{file}: no such file") from None
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise JobError(f"{file}: {getattr(error, 'strerror', error)}") from None


def read_text(file: Path) -> str:
    with _reading(file):
        if file.stat().st_size > _LARGEST_FILE:
            raise JobError(f"{file}: a file of this kind may have {_LARGEST_FILE:,} bytes at most")
        return file.read_text(encoding="utf-8-sig")


def lines(file: File) -> Iterator[tuple[str, str]]:
    """The place and the text of each line that is not blank, as a stream."""
    name = str(file)
    with _reading(file), file.open(encoding="utf-8-sig") as stream:
        for number, line in enumerate(iter(partial(stream.readline, _LONGEST_RECORD + 1), ""), 1):
            if len(line) > _LONGEST_RECORD:
                raise JobError(
                    f"{name}:{number}: a record may have {_LONGEST_RECORD:,} characters at most"
                )
            if not line.isspace():
                yield f"{name}:{number}", line.strip()


def json_lines(file: File) -> Iterator[tuple[str, Row]]:
    for place, line in lines(file):
        if line.startswith("[") or line == "{":
            raise JobError(f"{place}: expected JSON Lines, with one whole object on each line")
        try:
            row = from_json(line)
        except ValueError as error:
            raise JobError(
                f"{place}: not valid JSON: {_problem(error).replace('line 1 ', '')}"
            ) from None
        yield place, as_row(row, place)


def read_json(file: Path) -> Any:
    try:
        return from_json(read_text(file))
    except ValueError as error:
        line = re.search(r"line (\d+)", str(error))
        raise JobError(
            f"{file}:{line[1] if line else 1}: not valid JSON: {_problem(error)}"
        ) from None


def _problem(error: ValueError) -> str:
    return str(error).replace("recursion limit exceeded", "more than 200 levels of nesting")


def as_row(value: Any, place: str) -> Row:
    if not isinstance(value, dict):
        raise JobError(f"{place}: expected a JSON object, found {json.dumps(value)[:40]}")
    return value


def field(row: Row, place: str, *names: str) -> Any:
    """The value under the first of `names` that the row has."""
    for name in names:
        if row.get(name) is not None:
            return row[name]
    raise JobError(f"{place}: '{names[0]}' is missing; the keys here are: {', '.join(row)}")


def as_text(value: Any, place: str, name: str) -> str:
    """Ids and short answers are often saved as numbers."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if not isinstance(value, str | int | float):
        raise JobError(f"{place}: '{name}' must be text, not {json.dumps(value)[:40]}")
    return str(value)


def text_field(row: Row, place: str, *names: str) -> str:
    return as_text(field(row, place, *names), place, names[0])


@contextmanager
def record_at(place: str) -> Iterator[None]:
    """Report a record that does not validate."""
    try:
        yield
    except ValidationError as invalid:
        error = invalid.errors()[0]
        unknown = error["type"] == "extra_forbidden"
        problem = (
            "is not a known field; extra values go under 'metadata'" if unknown else error["msg"]
        )
        raise JobError(f"{place}: {'.'.join(map(str, error['loc']))}: {problem}") from None

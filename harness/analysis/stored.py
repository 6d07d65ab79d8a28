"""Reads back what a run wrote."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Generic

import msgspec
import yaml

from harness.analysis.diagnosis import Diagnosis, diagnose
from harness.analysis.migration import add_measure_settings
from harness.analysis.sheet import AnyRow, SampleSummary, SampleT, Sheet
from harness.core.arguments import argument, choose
from harness.core.errors import JobError
from harness.core.hashing import digest
from harness.core.records import Json, Sample

FORMAT_VERSION = 1
# Inside a run that did not pass: the baseline whose folder it took.
KEPT_BASELINE = ".kept-baseline"
# Beside a run: what `calibrate` found. The next run in the folder removes it.
CALIBRATIONS = ".harness-calibrations.json"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Run(Generic[SampleT]):
    name: str
    results: Json
    sheets: dict[str, Sheet[SampleT]]
    folder: Path | None = None  # if it was read from one

    @cached_property
    def diagnoses(self: "Run[Sample]") -> dict[str, list[Diagnosis]]:
        """By task, one for each sample."""
        return {task: diagnose(sheet) for task, sheet in self.sheets.items()}

    @cached_property
    def identity(self) -> str:
        """Differs between any two runs: also those of release 0.1.0, and the variants of a matrix."""
        return digest(repr(self.results)).hex()

    def calibrations(self) -> list[Json]:
        """None that were made for an earlier run in the same folder."""
        try:
            kept = json.loads((self.folder / CALIBRATIONS).read_bytes()) if self.folder else {}
            return [found | {"run": self.name} for found in kept[self.identity]] if kept else []
        except (OSError, KeyError, TypeError, ValueError):
            return []

    def task(self, name: str | None) -> Sheet[SampleT]:
        return choose(self.sheets, name, "task", self.name)


AnyRun = Run[AnyRow]


def read_scores(folder: Path) -> Run[SampleSummary]:
    """Quicker than `read_run`, since it skips passages, answers and reasons."""
    return _read(folder, msgspec.json.Decoder(SampleSummary).decode)


def read_run(folder: Path) -> Run[Sample]:
    return _read(folder, Sample.model_validate_json)


def read_matrix(folder: Path) -> Json | None:
    """What `matrix.yml` holds, if this is the folder of a matrix."""
    if not (folder / "matrix.yml").exists():
        return None
    matrix = _read_yaml(folder / "matrix.yml")
    for variant in best_first(matrix):
        path = folder / variant / "results.yml"
        if not path.is_file() or not _belongs(_read_yaml(path), variant, matrix):
            raise JobError(
                f"{folder} is not one run: {variant} was replaced or removed after matrix.yml was "
                "written. Run the matrix again, or name the folders of its variants"
            )
    return matrix


def _belongs(results: Json, variant: str, matrix: Json) -> bool:
    if "run_id" in results or "run_id" in matrix:
        return results.get("run_id") == matrix.get("run_id")
    # Release 0.1.0 stored no id, but a variant must have the figures by which it was ranked.
    for task, entries in matrix["ranking"].items():
        metrics = results["results"]["tasks"].get(task, {"metrics": {}})["metrics"].values()
        values = {score["value"] for metric in metrics for score in metric["scores"].values()}
        if any(e["variant"] == variant and e["value"] not in {None, *values} for e in entries):
            return False
    return True


def best_first(matrix: Json) -> list[str]:
    """The names of the variants, as the first task ranks them."""
    return [entry["variant"] for entry in next(iter(matrix["ranking"].values()))]


def run_folders(folders: Sequence[Path]) -> list[Path]:
    """The folder of a matrix stands for its variants, best first."""
    found = []
    for folder in folders:
        matrix = read_matrix(folder)
        found += [folder / name for name in best_first(matrix)] if matrix else [folder]
    return found


def single_run(folder: Path, missing_variant: str = "") -> Path:
    """Refuses a matrix. `missing_variant` is the one that would have served, had it been there."""
    if matrix := read_matrix(folder):
        lacks = f" without the variant {missing_variant}" if missing_variant else ""
        best = folder / best_first(matrix)[0]
        raise JobError(f"{folder} is a matrix{lacks}; name one variant, such as {best}")
    return folder.parent if folder.name == "results.yml" else folder


def read_results(folder: Path) -> Json:
    if not (folder / "results.yml").is_file():
        wanted = argument("output_dir")
        raise JobError(f"{folder} holds no results.yml; name the {wanted} of a finished run")
    return _read_yaml(folder / "results.yml")


def _read(folder: Path, parse: Callable[[bytes], SampleT]) -> Run[SampleT]:
    folder = folder.parent if folder.name == "results.yml" else folder
    version = _version(folder / "results.yml")
    results, sheets = read_results(folder), {}
    for name, record in results["tasks"].items():
        path = folder / name / "samples.jsonl"
        rows = list(_rows(path, parse, record["metrics"].keys()))
        if len(rows) != (count := record["samples"]):
            raise JobError(f"{path} has {len(rows):,} samples, but results.yml counts {count:,}")
        add_measure_settings(results, name)
        is_whole = not rows or isinstance(rows[0], Sample)
        read_whole = None if is_whole else partial(_whole_samples, path, record, version)
        sheets[name] = Sheet(name, record, rows, read_whole)
    _check_unchanged(folder, version)
    return Run(os.path.normpath(folder), results, sheets, folder)


def _whole_samples(path: Path, record: Json, version: object) -> Iterator[Sample]:
    _check_unchanged(path.parents[1], version)
    yield from _rows(path, Sample.model_validate_json, record["metrics"].keys())
    _check_unchanged(path.parents[1], version)


def _check_unchanged(folder: Path, version: object) -> None:
    if _version(folder / "results.yml") != version:
        raise JobError(f"another run wrote {folder} while it was being read; try again")


def _version(path: Path) -> tuple[int, int] | None:
    """A run takes out results.yml before it replaces any other file, so this then changes."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _read_yaml(path: Path) -> Json:
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise JobError(f"{path}: cannot be read: {error}") from None
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise JobError(f"{path}: has no format_version, so harness did not write it")
    if content["format_version"] > FORMAT_VERSION:
        raise JobError(f"{path} was written by a later release; upgrade to read it")
    if not content.get("tasks") and not content.get("ranking"):
        raise JobError(f"{path}: is cut short, or was edited")
    return content


def _rows(path: Path, parse: Callable[[bytes], SampleT], metrics: object) -> Iterator[SampleT]:
    try:
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if line.isspace():
                    continue
                try:
                    row = parse(line)
                except (ValueError, msgspec.DecodeError):
                    raise JobError(f"{path}:{number}: is not a sample as a run writes it") from None
                if row.scores.keys() != metrics:
                    raise JobError(f"{path}:{number}: has other metrics than results.yml")
                yield row
    except OSError as error:
        raise JobError(f"{path}: {error.strerror}") from None

"""Writes the output folder. Each file appears whole or not at all, and `results.yml` comes last."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from harness.errors import JobError
from harness.planning.plan import Plan
from harness.records import Sample

_TASK_FILES = ("samples.jsonl", "run.trec", "qrels.trec")


def check_writable(folder: Path, tasks: Iterable[str]) -> None:
    """Find out before paying for anything, and without making the folder."""
    for wanted in (folder / task for task in tasks):
        nearest = next(path for path in (wanted, *wanted.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise JobError(f"cannot write results to {folder}: {nearest} is not a writable folder")


def write_output(folder: Path, plans: Sequence[Plan], results: dict[str, Any]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
            _write(Path(staging), plans, results)
            # Without it, nobody takes a half-replaced folder for a whole run.
            (folder / "results.yml").unlink(missing_ok=True)
            for plan in plans:
                _replace_task(Path(staging, plan.name), folder / plan.name)
            Path(staging, "results.yml").replace(folder / "results.yml")
    except OSError as error:
        raise JobError(f"cannot write results to {folder}: {error}") from error


def _write(folder: Path, plans: Sequence[Plan], results: dict[str, Any]) -> None:
    files: dict[str, Iterable[str]] = {
        "results.yml": [yaml.safe_dump(results, sort_keys=False, allow_unicode=True, width=100)]
    }
    for plan in plans:
        samples = plan.samples
        files[f"{plan.name}/samples.jsonl"] = (f"{it.model_dump_json()}\n" for it in samples)
        if any(sample.passages is not None for sample in samples):
            files[f"{plan.name}/run.trec"] = _run_lines(samples)
        if any(sample.qrels for sample in samples):
            files[f"{plan.name}/qrels.trec"] = _qrels_lines(samples)
        for name, text in plan.pipelines.items():
            files[f"{plan.name}/pipelines/{Path(name).name}"] = [text]
    for name, lines in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(lines)


def _replace_task(new: Path, old: Path) -> None:
    old.mkdir(exist_ok=True)
    for name in _TASK_FILES:
        if (new / name).exists():
            (new / name).replace(old / name)
        else:
            (old / name).unlink(missing_ok=True)
    # Only what a run writes is removed: the folder may also be the user's own.
    for name in ("index.yaml", "query.yaml"):
        (old / "pipelines" / name).unlink(missing_ok=True)
    if (new / "pipelines").exists():
        shutil.copytree(
            new / "pipelines", old / "pipelines", copy_function=os.replace, dirs_exist_ok=True
        )


def _topics(samples: Sequence[Sample]) -> Iterator[tuple[str, Sample]]:
    """Each sample's name in a TREC file. Later runs of a query are topics of their own."""
    first_runs: dict[str, int] = {}
    for sample in samples:
        first = first_runs.setdefault(sample.id, sample.run) == sample.run
        yield _word(sample.id if first else f"{sample.id}#{sample.run}"), sample


def _run_lines(samples: Sequence[Sample]) -> Iterator[str]:
    """Scores count down with the rank, so trec_eval keeps the retriever's order."""
    for topic, sample in _topics(samples):
        ranking = sample.ranking
        for rank, document in enumerate(ranking, 1):
            yield f"{topic} Q0 {_word(document)} {rank} {len(ranking) - rank + 1} harness\n"


def _qrels_lines(samples: Sequence[Sample]) -> Iterator[str]:
    for topic, sample in _topics(samples):
        for document, grade in sample.qrels.items() if not sample.error else ():
            yield f"{topic} 0 {_word(document)} {grade}\n"


def _word(id: str) -> str:
    return re.sub(r"\s", lambda space: quote(space[0]), id)

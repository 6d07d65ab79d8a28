"""Works out a first job for a user's own files: one that needs no key and no server."""

import os
import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import yaml

from harness.cli import init_files
from harness.core.errors import JobError
from harness.core.metrics import FIELDS
from harness.core.records import Dataset, Json
from harness.engine.planning.dataset import column_meanings, dataset_format, read_dataset, tables_of
from harness.engine.planning.formats import MAX_HINTS, leaves, quoted
from harness.engine.planning.labels import matched_with, text_labels
from harness.engine.stages.corpus import Corpus
from harness.engine.stages.ids import LookAlikeError, Matching, check_ids
from harness.engine.stages.store import SampleStore
from harness.job.file import JobFile
from harness.job.source import Source

_TASK = "questions"
_CHUNKING = {"size": 200, "overlap": 20}
_CONTEXT_K = 5
_ROWS_SAMPLED = 200
_OPENING = """\
# yaml-language-server: $schema=job.schema.json
# It needs no key and no server. `harness ls` lists other metrics, retrievers and generators.
"""


@dataclass
class Questions:
    """A user's dataset, as a job would read it."""

    config: Json
    dataset: Dataset
    samples: SampleStore
    columns: dict[str, str]
    joined: tuple[str, str] | None = None  # a label and a document that only match loosely

    @classmethod
    def read(cls, path: Path, settings: Sequence[str], **keys: object) -> "Questions":
        task = {"dataset": {"path": path, **keys}, "metrics": ["all"]}
        overrides = [f"tasks.{_TASK}.dataset.{text.removeprefix('dataset.')}" for text in settings]
        file = JobFile(Source.from_dict({"tasks": {_TASK: task}}), overrides)
        config = file.job.tasks[_TASK].dataset
        try:
            format, tables = dataset_format(file, _TASK), tables_of(config)
            dataset, samples = read_dataset(file, _TASK, format, tables)
        except JobError as error:  # there is no job yet, so its place would mean nothing
            message = str(error).removeprefix(f"{file.path}: tasks.{_TASK}.")
            raise JobError(message.removeprefix("dataset: ")) from None
        written = {"format": format} | config.model_dump(exclude_defaults=True)
        return cls(written, dataset, samples, column_meanings(tables))

    @property
    def path(self) -> Path:
        return Path(self.config["path"])

    @property
    def fields(self) -> set[str]:
        found = {name for name, is_set in FIELDS.items() if any(map(is_set, self.samples))}
        return found - {"passages", "contexts"} if self.dataset.gold_passages else found

    def unread(self) -> dict[str, list[str]]:
        """What the first rows hold in each column that became metadata, by heading or JMESPath."""
        cells: defaultdict[str, list[str]] = defaultdict(list)
        for sample in islice(self.samples, _ROWS_SAMPLED) if self.columns else ():
            for path, cell in leaves(sample.metadata):
                cells[path] += map(str, cell if isinstance(cell, list) else [cell])
        named = self.config.get("columns", {}).values()
        return {path: texts for path, texts in cells.items() if texts and path not in named}

    def label_advice(self) -> str | None:
        """For a file with no labels, the column that mostly names documents of the corpus."""
        if "qrels" in self.fields or "corpus" not in self.config:
            return None
        ids = init_files.documents_in(Path(self.config["corpus"]))
        for path, cells in self.unread().items():
            if 2 * init_files.count_named(set(cells), ids) > len(set(cells)):
                return (
                    f"The column '{path:.60}' names your documents. If they are the relevant ones, "
                    f"delete the job file and run init again with {_option('source_id', path)}"
                )
        return None


def _option(field: str, heading: str) -> str:
    return f"--set {shlex.quote(f'columns.{field}={quoted(heading)}')}"


def first_job(
    paths: Sequence[Path], settings: Sequence[str], folder: Path
) -> tuple[str, Questions, list[str]]:
    """The text of a job file in `folder`, what it reads, and its metrics."""
    for path in paths:
        if not path.exists():
            raise JobError(f"{path}: no such file or folder")
    runs = [path for path in paths if init_files.is_run(path)]
    questions, others = _questions([path for path in paths if path not in runs], settings)
    if questions.config["format"] == "trec" and not runs:
        runs = init_files.runs_in(questions.path.parent)
    if len(runs) > 1 or len(others) > 1:
        several = " and ".join(map(str, runs if len(runs) > 1 else others))
        raise JobError(f"a job takes only one of {several}; name it with --from")
    if not runs and (corpus := _corpus(questions, others)):
        questions = Questions.read(questions.path, settings, corpus=corpus)
    pipeline = _pipeline(questions, runs, folder)
    metrics = _metrics(questions, pipeline)
    if any(name.startswith("retriever_") for name in metrics) and not runs:
        _join_ids(questions, searches=bool(pipeline))
    task = {"dataset": _dataset(questions, folder), "metrics": metrics, "primary": metrics[0]}
    task["params"] = {"judge_one_pass": True}  # for the day that a judge is added
    job = {"tasks": {_TASK: task}} | ({"pipeline": pipeline} if pipeline else {})
    return _OPENING + yaml.safe_dump(job, sort_keys=False, allow_unicode=True), questions, metrics


def _questions(paths: list[Path], settings: Sequence[str]) -> tuple[Questions, list[Path]]:
    """The dataset among these paths or in one of these folders, and the other paths."""
    named = [path for path in paths if path.is_file() or init_files.format_of(path)]
    candidates = named or [file for path in paths for file in init_files.question_files(path)]
    found, errors = [], []
    for path in candidates:
        try:
            found.append(Questions.read(path, settings))
        except JobError as error:
            errors.append(str(error))
    if len(found) > 1:
        several = " and ".join(str(questions.path) for questions in found)
        raise JobError(f"{several} all hold questions; name one with --from")
    if found:
        return found[0], [path for path in paths if path != found[0].path]
    if errors:
        raise JobError("\n".join(errors[:3]))
    if not paths:
        raise JobError("a run needs its qrels; name that file with another --from")
    raise JobError(
        f"{paths[0]}: holds no file of questions. Name one with another --from, or write one from "
        "the documents with `harness generate_queries`"
    )


def _corpus(questions: Questions, others: list[Path]) -> Path | None:
    path = questions.path
    if "corpus" in questions.config:
        return None
    if others and not others[0].samefile(path.parent):
        return others[0]
    may_need_one = questions.config["format"] in ("table", "deepeval", "samples")
    if "passages" in questions.fields or not may_need_one:
        return None
    if others:
        return init_files.corpus_inside(others[0], path)
    labels = {
        id for sample in questions.samples for id in sample.qrels.keys() - text_labels(sample)
    }
    return init_files.corpus_beside(path, labels, guess=questions.dataset.corpus is None)


def _pipeline(questions: Questions, runs: list[Path], folder: Path) -> Json:
    """Nothing if the dataset has what a system found, or has its answers and no documents."""
    if runs:
        retriever: Json = {"type": "run_file", "params": {"path": _from(folder, runs[0])}}
        return {"retriever": {"pipeline": retriever}}
    fields, corpus = questions.fields, questions.config.get("corpus")
    if (
        "passages" in fields
        or questions.dataset.corpus is None
        or ("answer" in fields and not corpus)
    ):
        return {}
    if corpus and Path(corpus).is_dir():  # whole files are long
        return {
            "retriever": {"pipeline": {"type": "bm25", "chunking": _CHUNKING}},
            "context_k": _CONTEXT_K,
        }
    return {"retriever": {"pipeline": {"type": "bm25"}}, "context_k": _CONTEXT_K}


def _metrics(questions: Questions, pipeline: Json) -> list[str]:
    """Those that the data can serve, with the most telling first."""
    fields, depth = questions.fields, 10
    if pipeline:
        fields |= {"passages", "contexts"} if "context_k" in pipeline else {"passages"}
    else:
        depth = min(depth, max(len(sample.ranking) for sample in questions.samples) or depth)
    wanted = {
        f"retriever_ndcg_cut_{depth}": {"passages", "qrels"},
        f"retriever_recall_{min(depth, _CONTEXT_K)}": {"passages", "qrels"},
        "evidence_recall": {"contexts", "evidence"},
        "token_f1": {"answer", "references"},
        "exact_match": {"answer", "references"},
    }
    # These are rough, or download a model, so one serves only where there is nothing better.
    fallbacks = {
        "overlap_hit_rate": {"contexts", "references"},
        "factual_consistency": {"contexts", "answer"},
        "passage_relevance": {"contexts", "query"},
    }
    metrics = [name for name, needs in wanted.items() if needs <= fields]
    if pipeline:  # the dataset's answers never saw the passages that the job finds
        fields -= {"answer"}
    rough = [name for name, needs in fallbacks.items() if needs <= fields]
    metrics = metrics or rough[:1]
    if metrics:
        return metrics
    if fields & {"passages", "answer"}:
        lack = "no labels and no expected answers, so only a judge could score it"
    elif questions.config["format"] == "trec":
        lack = "labels, but no run to score; name that file with another --from"
    else:
        lack = "nothing to score yet; name the folder of documents to search with another --from"
    options = [_option("FIELD", path) for path in islice(questions.unread(), MAX_HINTS)]
    if options:
        lack += (
            ".\nIf these columns hold labels or what your system gave, name them instead. A FIELD is "
            "one of references, source_id, source_quote, answer, contexts, context_ids.\n\n  "
        )
    raise JobError(f"{questions.path}: has {lack}" + "\n  ".join(options))


def _join_ids(questions: Questions, searches: bool) -> None:
    """Set `match_ids` where the run would stop and ask for it. Other mismatches are refused now."""
    config, samples, documents = questions.config, questions.samples, questions.dataset.corpus
    if "match_ids" in config or (searches and "corpus" not in config):
        return
    matching = Matching(str(questions.path), None, stops=True, strip=config.get("strip_from_ids"))
    with ExitStack() as cleanup:
        corpus = cleanup.enter_context(closing(Corpus(documents or (), None))) if searches else None
        try:
            if corpus:
                matched_with(corpus, samples, matching)
            else:
                labels = {id for sample in samples for id in sample.qrels}
                check_ids((matching.stripped(one, labels) for one in samples), matching, labels)
        except LookAlikeError as error:
            config["match_ids"], questions.joined = "loose", (error.label, error.id)
            if corpus:
                matched_with(corpus, samples, replace(matching, setting="loose"))


def _dataset(questions: Questions, folder: Path) -> Json:
    config = dict(questions.config)
    if "corpus" in config:
        corpus = Path(config["corpus"])
        config["corpus"] = _from(folder, corpus)
        if folder.resolve().is_relative_to(corpus.resolve()):  # or a report would become a document
            endings = {Path(id).suffix[1:].lower() for id in init_files.documents_in(corpus)}
            config.setdefault("extensions", sorted(endings))
    return config | {"path": _from(folder, questions.path)}


def _from(folder: Path, path: Path) -> str:
    """Relative to the job, unless that is far, or means another file in the working directory."""
    relative = Path(os.path.relpath(path.resolve(), folder.resolve()))
    is_clear = not relative.exists() or relative.samefile(path)
    return (relative if is_clear and relative.parts.count("..") < 3 else path.resolve()).as_posix()

"""What a launcher builds a task's plan from."""

import inspect
from collections.abc import Sequence

from harness.core.console import note
from harness.core.errors import JobError
from harness.core.records import Sample
from harness.core.redaction import keep_in_replies
from harness.engine.planning.all_metrics import AllMetrics
from harness.engine.planning.dataset import (
    column_meanings,
    dataset_format,
    own_corpus,
    read_dataset,
    tables_of,
)
from harness.engine.planning.generator import load_generator
from harness.engine.planning.labels import MarkAbsentQuotes, matched_with, quote_holders
from harness.engine.planning.needs import Available
from harness.engine.planning.plan import Plan
from harness.engine.planning.retriever import Indexes, RetrievalPlanner
from harness.engine.planning.scorers import Scorers
from harness.engine.planning.unjudged import GRADER, check_applies, grading
from harness.engine.stages.generation import DryRunGenerator, Generation, Repeats
from harness.engine.stages.ids import MatchArrivingIds, MatchIds, Matching
from harness.engine.stages.missed import FindMissed, keep_context
from harness.engine.stages.redaction import Redaction
from harness.engine.stages.retrieval import Retrieval
from harness.engine.stages.scoring import Scorer, deepest, scoring_stages
from harness.engine.stages.stage import BulkStage, Stage, Workers, find_stage
from harness.engine.stages.store import SampleStore
from harness.gateway.models import Gateway
from harness.gateway.services import Services
from harness.job.file import JobFile
from harness.job.schema import Primary
from harness.plugin.protocols import Generator

_GENERATOR, _REPEAT = ("pipeline", "generator"), ("pipeline", "repeat")
_MOST_RATINGS = 12  # for feedback to be a slice without being asked for


class TaskSetup:
    """One task of a job, with its `samples` read. Its methods load the plugins that the job names.

    They raise `JobError` for what is wrong with the job, and call no model.
    """

    def __init__(
        self, file: JobFile, name: str, gateway: Gateway, indexes: Indexes, workers: Workers | None
    ) -> None:
        self.name = name
        self._file, self._gateway, self._indexes, self._workers = file, gateway, indexes, workers
        self._config, self._pipeline = file.job.tasks[name], file.job.pipeline
        format, tables = dataset_format(file, name), tables_of(self._config.dataset)
        scorers = Scorers(file, name, gateway, format)
        self._scorers = scorers
        self._named, self._all = scorers.named(), AllMetrics(file, name, scorers)
        declared = [*self._named, *self._all.candidates]
        scorers.guidance.note_unused(
            [scorer.name for scorer in declared if "judge" in scorer.metric.models]
        )
        self._dataset, self.samples = read_dataset(file, name, format, tables)
        if format == "table":
            named = self._config.dataset.columns.values()
            guessed = [
                f"'{heading}' as {field}"
                for heading, field in column_meanings(tables).items()
                if heading != field and heading not in named
            ]
            if guessed:
                note(
                    f"{name}: read {', '.join(guessed):.1000}. To change this, set dataset.columns"
                )
        dataset = self._config.dataset.model_copy(update={"format": format})
        self._config = self._config.model_copy(update={"dataset": dataset})
        if format == "traces":
            ratings = {str(sample.metadata.get("feedback")) for sample in self.samples}
            if ratings != {"None"} and len(ratings) <= _MOST_RATINGS:
                self._config.slices = list(dict.fromkeys([*self._config.slices, "feedback"]))
        self._has_answers = any(sample.answer is not None for sample in self.samples)
        self._has_generator = bool(self._pipeline.generator or file.job.target.api_endpoint)
        implied = "rag" if self._has_generator or self._has_answers else "retriever"
        self.type = self._config.type or file.job.type or implied

    def generation(self) -> list[Stage | BulkStage]:
        """The stages in which the job's generator answers each query; none if the job has none."""
        if not self._has_generator:
            if self._pipeline.repeat > 1:
                raise self._file.error(_REPEAT, "repeats need a generator")
            return []
        if self._has_answers:
            note(f"{self.name}: the job generates answers, so the dataset's own are not scored")
        return self._asking(load_generator(self._file, self.name, self._gateway))

    def connector(self) -> list[Stage | BulkStage]:
        """The same, but only for a generator that finds its own passages, as a retriever would."""
        is_named = self._pipeline.generator is not None
        generator = load_generator(self._file, self.name, self._gateway) if is_named else None
        return self._asking(generator) if generator and generator.retrieves else []

    def retrieval(self, default_context_k: int | None = None) -> list[Stage | BulkStage]:
        """The stages of the job's retriever, with its templates rewritten; none if it has none.

        Without `pipeline.context_k` and `default_context_k`, the context is the `top_k` best hits.
        """
        if not self._pipeline.retriever:
            return []
        config = self._pipeline.retriever.pipeline
        planner = RetrievalPlanner(self._file, self.name, config, self._gateway, self._workers)
        scorers, dataset = self._named + self._all.candidates, self._dataset
        return [planner.plan(dataset, self.samples, scorers, self._indexes, default_context_k)]

    def services(self, stage: str) -> Services:
        """For a stage of the launcher's own that calls out. `usage` lists the calls as `stage`."""
        return self._gateway.services(self.name, stage)

    def plan(self, stages: Sequence[Stage | BulkStage]) -> Plan:
        """These stages, then scoring. Refuses a metric that needs what none of them supplies."""
        for stage in stages:
            if not isinstance(stage, Stage | BulkStage):
                raise JobError(f"{stage!r:.60} is not a Stage; write [*task.retrieval(), Mine()]")
            if isinstance(stage, Stage) and not inspect.iscoroutinefunction(stage.process):
                raise JobError(f"{type(stage).__name__}.process must be `async def`")
        retrieval, generation = find_stage(stages, Retrieval), find_stage(stages, Generation)
        samples, context_k = self.samples, self._pipeline.context_k
        if stages or context_k:
            samples = SampleStore(_prepared(sample, stages, context_k) for sample in samples)
        retrieves = bool(retrieval or (generation and generation.generator.retrieves))
        gold_passages = self._dataset.gold_passages and not retrieves
        with self._file.at(*_GENERATOR):
            available = Available(samples, stages, gold_passages)
        metrics = ("tasks", self.name, "metrics")
        for scorer in self._named:
            if problem := available.why_not(scorer.metric):
                raise self._file.error((*metrics, scorer.name), problem)
        scorers = self._named + self._all.possible(available)
        if not scorers:
            raise self._file.error(metrics, "no metric applies to this task")
        if retrieval and not generation:
            self._note_unrelated_answers(scorers)
        if not retrieves:
            self._note_short_rankings(scorers)
        # A caller that hands over samples has no dataset on which to change a setting.
        stops = (
            any("qrels" in s.metric.fields for s in scorers) and self._file.source.samples is None
        )
        corpus = retrieval.corpus if retrieval else None
        config = self._config.dataset
        if config.strip_from_ids and retrieval and retrieval.retriever.needs_corpus:
            problem = "is for the hits of a log, a run file or a connector, not of a corpus"
            raise self._file.error(("tasks", self.name, "dataset", "strip_from_ids"), problem)
        matching = Matching(self.name, config.match_ids, stops, corpus or (), config.strip_from_ids)
        if corpus:
            with self._file.at("tasks", self.name, "dataset"):
                samples = matched_with(corpus, samples, matching)
        stages = self._with_id_check(list(stages), samples, matching)
        stages = self._with_redaction(stages)
        keep_in_replies(sample.model_dump_json() for sample in samples)
        holders = {}
        if config.corpus and any("evidence" in scorer.metric.fields for scorer in scorers):
            with self._file.at("tasks", self.name, "dataset", "corpus"):
                holders = quote_holders(own_corpus(self._file, config), samples)
            if absent := {quote for quote, ids in holders.items() if not ids}:
                stages = [*stages, MarkAbsentQuotes(absent)]
        if self._config.stop_early and not self._config.primary:
            first = Primary(score=scorers[0].name)
            self._config = self._config.model_copy(update={"primary": first})
        if self._config.unjudged != "zero":
            with self._file.at("tasks", self.name, "unjudged"):
                following = check_applies(self._config.unjudged, scorers, samples)
                if self._config.unjudged == "judge":
                    self._scorers.model("judge")  # so that its error names this key
                    grader = self._scorers.bound(self._scorers.declared("unjudged", GRADER))
                    texts = available.has("contexts")
                    stages.append(grading(grader, following, samples, retrieval, context_k, texts))
        stages += scoring_stages(scorers, self._file.job.redactor)
        context_k = retrieval.context_k if retrieval else context_k
        # A run file is scored without its corpus, which may have millions of documents.
        source = corpus if retrieval else None if gold_passages else self._dataset.corpus
        if (source or context_k) and not self._gateway.session.dry_run:
            stages.append(FindMissed(source or (), samples, context_k, holders))
        return Plan(
            name=self.name,
            samples=samples,
            stages=tuple(stages),
            type=self.type,
            config=self._config,
            context_k=context_k,
            gold_passages=gold_passages,
            workers=self._workers,
            dry_run=self._gateway.session.dry_run,
        )

    def _with_id_check(
        self, stages: list[Stage | BulkStage], samples: SampleStore, matching: Matching
    ) -> list[Stage | BulkStage]:
        """After the stage that finds the passages, or first if the dataset has them."""
        labels = {label for sample in samples for label in sample.qrels}
        if not labels or (matching.setting == "exact" and not matching.strip):
            return stages
        finders = [stage for stage in stages if "passages" in stage.supplies]
        if not finders:
            return [MatchIds(matching, labels), *stages]
        last = finders[-1]
        is_retrieval = isinstance(last, Retrieval)
        if isinstance(last, Retrieval) and last.retriever.needs_corpus:
            return stages  # its ids are the corpus's
        if self._gateway.session.dry_run and not (is_retrieval and last.metered):
            return stages  # its ids are made up
        check = MatchArrivingIds if isinstance(last, Stage) else MatchIds
        stages.insert(stages.index(last) + 1, check(matching, labels))
        return stages

    def _with_redaction(self, stages: list[Stage | BulkStage]) -> list[Stage | BulkStage]:
        """After each stage that may bring in text. The corpus was redacted as it was read."""
        redactor = self._file.job.redactor
        for stage in stages.copy() if redactor else ():
            is_of_corpus = isinstance(stage, Retrieval) and (
                stage.corpus or stage.retriever.precomputed
            )
            if redactor and stage.supplies and not is_of_corpus:
                stages.insert(stages.index(stage) + 1, Redaction(redactor))
        return stages

    def _asking(self, generator: Generator) -> list[Stage | BulkStage]:
        repeat = self._pipeline.repeat
        if repeat > 1 and len({sample.id for sample in self.samples}) < len(self.samples):
            raise self._file.error(_REPEAT, "the dataset already holds several runs of a query")
        for sample in self.samples if generator.retrieves else ():
            if not sample.query.strip():
                problem = f"{sample.place}: the query is empty, so it cannot be asked"
                raise self._file.error(_GENERATOR, problem)
        if self._gateway.session.dry_run and not generator.metered:
            generator = DryRunGenerator(generator)
        fields = frozenset(name for sample in self.samples for name in sample.metadata)
        context_k, ignore_identical = self._pipeline.context_k, self._dataset.ignore_identical_ids
        stage = Generation(generator, context_k, ignore_identical, fields)
        return [Repeats(repeat), stage] if repeat > 1 else [stage]

    def _note_unrelated_answers(self, scorers: list[Scorer]) -> None:
        if self._has_answers and any("answer" in scorer.metric.fields for scorer in scorers):
            problem = "the dataset's own answers are scored, and they never saw these passages"
            note(f"{self.name}: {problem}")

    def _note_short_rankings(self, scorers: list[Scorer]) -> None:
        name, depth = deepest(scorers)
        if not any(len(sample.ranking) >= depth for sample in self.samples):
            note(
                f"{self.name}: {name} reads {depth} ranks, but no sample has that many; "
                "the missing ones count as not relevant"
            )


def _prepared(sample: Sample, stages: Sequence[Stage | BulkStage], context_k: int | None) -> Sample:
    """Drop what an earlier run left in the fields that the stages fill, and cut the context."""
    for stage in stages:
        stage.clear(sample)
    if context_k:
        keep_context(sample, context_k)
    return sample

"""Plans and launches the tasks of one job, or of one variant of a matrix."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.analysis.sheet import Sheet
from harness.core.console import note
from harness.core.errors import JobError
from harness.core.figures import counted
from harness.core.progress import announce, variant_place, working_on
from harness.core.records import Json, Sample
from harness.core.redaction import without_secrets
from harness.engine import provenance
from harness.engine.inputs import input_hashes
from harness.engine.launcher import Launcher
from harness.engine.planning.gates import Baseline, check_gates
from harness.engine.planning.plan import Plan
from harness.engine.planning.retriever import Indexes
from harness.engine.planning.task import TaskSetup
from harness.engine.record import task_record
from harness.engine.stages.generation import Generation
from harness.engine.stages.stage import Workers, find_stage
from harness.engine.waves import Waves, run_waves
from harness.files.text import read_text
from harness.gateway.models import Gateway
from harness.gateway.traffic.usage import usage_record
from harness.job import registry
from harness.job.file import JobFile

PROMPT = "prompt-as-run.jinja"  # a name that the user's own template is unlikely to have


class Evaluation:
    """Making one checks everything that can be checked without a call."""

    def __init__(
        self,
        file: JobFile,
        gateway: Gateway,
        indexes: Indexes,
        variant: str = "",
        workers: Callable[[str], Workers] | None = None,  # by task
    ) -> None:
        started = time.monotonic()
        self.file, self.variant, self._gateway = file, variant, gateway
        self.plans: list[Plan] = []
        self._launchers: dict[str, Launcher] = {}
        self.sheets: dict[str, Sheet[Sample]] = {}  # by task, as each is launched
        self._cut_short: str | None = None
        for name in file.job.tasks:
            launcher, plan = self._resolve(name, indexes, workers(name) if workers else None)
            check_gates(file, plan)
            self.plans.append(plan)
            self._launchers[name] = launcher
        # Read now, since a file may be edited while the job runs.
        self._inputs, self._prompt = input_hashes(file), self._read_prompt()
        self._seconds = time.monotonic() - started

    @property
    def is_batched(self) -> bool:
        return self._gateway.session.batch

    @property
    def stop_reason(self) -> str | None:
        return self._gateway.traffic.stop_reason or self._cut_short

    async def launch(self, plan: Plan) -> None:
        await self.finish(plan, await self.launch_part(plan, plan.samples), {})

    async def launch_part(self, plan: Plan, samples: Sequence[Sample]) -> Sequence[Sample]:
        started, launcher = time.monotonic(), self._launchers[plan.name]
        if self.has_own_launch(plan):
            with self.file.at(*self._type_key(plan.name)):
                scored = await launcher.launch(plan, samples)
                self._check_returned(plan, samples, scored)
        else:
            scored = await launcher.launch(plan, samples)
        self._seconds += time.monotonic() - started
        return scored

    async def finish(self, plan: Plan, scored: Sequence[Sample], outcome: Json) -> None:
        """`outcome` joins the task's record."""
        started = time.monotonic()
        for stage in plan.stages:
            await stage.finish(scored)
        self._gateway.traffic.raise_if_refused()
        record = await asyncio.to_thread(task_record, plan, scored)
        self.sheets[plan.name] = Sheet(plan.name, record | outcome, scored)
        self._seconds += time.monotonic() - started

    def has_own_launch(self, plan: Plan) -> bool:
        return type(self._launchers[plan.name]).launch is not Launcher.launch

    def usage(self) -> Json:
        reused, unmetered = [], []
        for plan in self.plans:
            if plan.retrieval and plan.retrieval.reuses_index:
                reused += [meter.as_cached() for meter in plan.retrieval.index.meters]
            unmetered += sorted(f"{plan.name}: {s.name}" for s in plan.stages if not s.metered)
        record = usage_record([*reused, *self._gateway.meters], unmetered)
        return {"duration_s": round(self._seconds, 2), **record}

    def record(self, output: str | None) -> Json:
        """The parts of `results.yml` that say what ran, and what it took."""
        job, types = self.file.record(), {plan.type for plan in self.plans}
        job_type = self.file.job.type or (types.pop() if len(types) == 1 else None)
        plugins = provenance.plugins(self.file.job, self.plans)
        return {
            "config": job["config"] | {"output_dir": output, "type": job_type},
            "git_hash": provenance.git_hash(self.file.path.parent),
            "inputs": self._inputs,
            "target": job["target"],
            "usage": self.usage(),
            "versions": provenance.versions() | {"plugins": plugins},
            "stopped": self.stop_reason,
        }

    def texts(self, plan: Plan) -> dict[str, str]:
        """By their names in the task's folder, the pipelines and the prompt that it runs with."""
        texts = {f"pipelines/{Path(name).name}": text for name, text in plan.pipelines.items()}
        return texts | ({PROMPT: self._prompt} if self._prompt and _prompts(plan) else {})

    def _resolve(
        self, name: str, indexes: Indexes, workers: Workers | None
    ) -> tuple[Launcher, Plan]:
        task = TaskSetup(self.file, name, self._gateway, indexes, workers)
        with self.file.at(*self._type_key(name)):
            launcher = registry.load("launchers", task.type, self.file.find)()
            if not isinstance(launcher, Launcher):
                raise JobError(f"'{task.type}' is not a subclass of harness.Launcher")
            if not isinstance(plan := launcher.resolve(task), Plan):
                raise JobError("resolve must return task.plan(stages)")
        return launcher, plan

    def _read_prompt(self) -> str | None:
        name = self.file.job.pipeline.params.prompt_template_path
        if name and any(map(_prompts, self.plans)) and self.file.find(name).is_file():
            return without_secrets(read_text(self.file.find(name)))
        return None

    def _check_returned(self, plan: Plan, given: Sequence[Sample], scored: object) -> None:
        """Scores of samples that are missing, or there twice, would give a wrong figure."""
        samples: Sequence[Any] = scored if isinstance(scored, Sequence) and scored else [None]
        if not all(isinstance(sample, Sample) and sample.scores for sample in samples):
            raise JobError("launch must return one list of what `await super().launch(...)` gave")
        runs = {(sample.id, sample.run) for sample in samples}
        if len(runs) < len(samples):
            raise JobError("launch returned a sample twice")
        if left_out := {sample.id for sample in given} - {id for id, _ in runs}:
            self._cut_short = f"the launcher of {plan.name} left out {len(left_out):,} queries"

    def _type_key(self, task: str) -> tuple[str, ...]:
        return ("tasks", task, "type") if self.file.job.tasks[task].type else ("type",)


def _prompts(plan: Plan) -> bool:
    """A connector's system has a prompt of its own."""
    generation = find_stage(plan.stages, Generation)
    return bool(generation and not generation.generator.volatile)


async def launch_all(evaluations: Sequence[Evaluation], baseline: Baseline | None = None) -> None:
    announce(_size(evaluations))
    # Plans that share an index run one after another, so that only one index is open at a time.
    by_index: dict[object, list[tuple[Evaluation, Plan]]] = {}
    in_waves: dict[str, list[tuple[Evaluation, Plan]]] = {}  # by task
    for evaluation in evaluations:
        for plan in evaluation.plans:
            if _may_stop_early(plan, len(evaluations), baseline, evaluation.is_batched):
                in_waves.setdefault(plan.name, []).append((evaluation, plan))
            else:
                index = plan.retrieval.index if plan.retrieval else object()
                by_index.setdefault(index, []).append((evaluation, plan))
    tasks = _task_places(evaluations)
    launched: Counter[str] = Counter()  # variants, by task
    for users in by_index.values():
        for evaluation, plan in users:
            launched[plan.name] += 1
            place = variant_place(launched[plan.name], len(evaluations), tasks[plan.name])
            with working_on(place, evaluation.variant):
                await evaluation.launch(plan)
    for name, users in in_waves.items():
        await _launch_in_waves(users, baseline or Baseline(), tasks[name])


def _size(evaluations: Sequence[Evaluation]) -> str:
    plans = [plan for evaluation in evaluations for plan in evaluation.plans]
    counts = {"variant": len(evaluations)} if evaluations[0].variant else {}
    counts |= {"task": len(evaluations[0].plans), "sample": sum(len(it.samples) for it in plans)}
    size = ", ".join(counted(count, noun) for noun, count in counts.items())
    verb = "estimating" if plans[0].dry_run else "running"
    return f"{verb} {size}{' in all' * (len(plans) > 1)}"


def _task_places(evaluations: Sequence[Evaluation]) -> dict[str, str]:
    """For progress, by the task's name."""
    names = dict.fromkeys(plan.name for evaluation in evaluations for plan in evaluation.plans)
    return {
        name: f"task {name}" + f" ({number} of {len(names)})" * (len(names) > 1)
        for number, name in enumerate(names, 1)
    }


def _may_stop_early(plan: Plan, variants: int, baseline: Baseline | None, is_batched: bool) -> bool:
    if not plan.config.stop_early:
        return False
    if is_batched:  # by the first look at the scores, every call has been paid for
        note(f"{plan.name}: stop_early does not apply with --batch, so every query is run")
        return False
    if plan.dry_run:
        note(f"{plan.name}: the estimate is for every query; stop_early may need as few as a tenth")
    elif variants == 1 and not baseline:
        note(f"{plan.name}: stop_early needs a baseline or variants, so every query is run")
    return not plan.dry_run and bool(variants > 1 or (baseline and baseline.folder))


async def _launch_in_waves(
    users: list[tuple[Evaluation, Plan]], baseline: Baseline, task: str
) -> None:
    variants = {
        each.variant: Waves(
            plan, each.launch_part, baseline.run(each.variant), not each.has_own_launch(plan)
        )
        for each, plan in users
    }
    await run_waves(variants, task, lambda: any(each.stop_reason for each, _ in users))
    for evaluation, plan in users:
        waves = variants.pop(evaluation.variant)  # or a sweep would hold all its samples twice
        with working_on(task, evaluation.variant):
            await evaluation.finish(plan, waves.scored(), waves.outcome)

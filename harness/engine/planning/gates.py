"""Checks a task's slices and gates, and that the baseline can serve them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.analysis.fairness import changes_in_scoring
from harness.analysis.migration import default_rule_changed, may_hide_a_change
from harness.analysis.pairing import AnySheet, Pairing
from harness.analysis.sheet import SampleSummary, Sheet, is_in_slice, slice_positions, split_name
from harness.analysis.stored import (
    KEPT_BASELINE,
    Run,
    best_first,
    read_matrix,
    read_run,
    read_scores,
    single_run,
)
from harness.core.arguments import argument
from harness.core.console import note
from harness.core.errors import JobError, suggestion
from harness.core.loops import run_to_end
from harness.core.records import Json
from harness.engine.planning.dataset import labels_hash
from harness.engine.planning.plan import Plan
from harness.engine.planning.unjudged import include_baseline
from harness.engine.stages.baseline import BaselineAnswers
from harness.engine.stages.scoring import Scorer
from harness.engine.stages.stage import find_stage
from harness.job.file import JobFile
from harness.job.schema import Gate, Primary

_MIN_KEPT = 0.5  # of the baseline's queries, the share that the job must have unchanged
_MIN_COVERED = 0.1  # of the job's queries, the share that the baseline must have


@dataclass(frozen=True)
class Baseline:
    """What `--baseline` gave. With no folder it was `none`, as on a first run."""

    folder: Path | None = None
    forced: bool = False
    _runs: dict[Path, Run[SampleSummary]] = field(default_factory=dict, init=False)  # by folder
    _folders: dict[str, Path] = field(default_factory=dict, init=False)  # by variant

    @classmethod
    def named(cls, name: str, forced: bool = False) -> "Baseline":
        path = Path(name)
        folder = path.parent if path.name == "results.yml" else path
        return cls(None if name.lower() == "none" else folder, forced)

    def run(self, variant: str) -> Run[SampleSummary] | None:
        """The variant of that name if the baseline is a matrix, and else its one run.

        It is read once, before the job runs, since the job's results may replace it.
        """
        if self.folder is None:
            return None
        if variant not in self._folders:
            self._folders[variant] = self._find(self.folder, variant)
        folder = self._folders[variant]
        if folder not in self._runs:
            kept = folder / KEPT_BASELINE
            if not folder.exists():
                raise JobError(
                    f"{folder} holds no results.yml; name the {argument('output_dir')} of a finished "
                    f"run, or for a first run give {argument('baseline')} the value none"
                )
            if is_kept := kept.exists():
                note(
                    f"the run in {folder} did not pass or stopped early, so the baseline is the one before it"
                )
            self._runs[folder] = read_scores(kept if is_kept else folder)
        return self._runs[folder]

    def among(self, output: Path, variants: Iterable[str]) -> dict[Path, list[str]]:
        """The job's own output folders that hold its baseline, each with that run's tasks."""
        tasks = {folder.resolve(): list(run.sheets) for folder, run in self._runs.items()}
        folders = (output / variant for variant in {"", *variants})
        return {folder: tasks[folder.resolve()] for folder in folders if folder.resolve() in tasks}

    def check_passed(self, output: Path, variants: Iterable[str]) -> None:
        """A drop that stopped one build would be the standard of the next."""
        own = {folder.resolve() for folder in self.among(output, variants)}
        for folder, run in self._runs.items():
            gates = run.results["gates"]
            if any(gate["check"] == "max_drop" and not gate["holds"] for gate in gates):
                if folder.resolve() in own and not self.forced:
                    raise JobError(
                        f"the run in {folder} failed a max_drop gate, so it cannot be its own "
                        f"baseline. Name another, or {argument('baseline', 'none')} to start afresh"
                    )
                note(f"the baseline {folder} itself failed a max_drop gate")

    @cached_property
    def _variants(self) -> list[str]:
        """Empty unless the baseline is a matrix."""
        matrix = read_matrix(self.folder) if self.folder else None
        return best_first(matrix) if matrix else []

    def _find(self, folder: Path, variant: str) -> Path:
        if (folder / KEPT_BASELINE).exists() or not self._variants:
            return folder
        return folder / variant if variant in self._variants else single_run(folder, variant)


def check_gates(file: JobFile, plan: Plan) -> None:
    with file.at("tasks", plan.name, "slices"):
        for name in plan.config.slices:
            slice_positions(plan.samples, name)
    if plan.config.primary:
        with file.at("tasks", plan.name, "primary"):
            _check_primary(plan, plan.config.primary)
    for name, gates in plan.config.gates.items():
        with file.at("tasks", plan.name, "gates", name):
            scorer, key = _scorer(plan, name)
            for gate in gates:
                _check_gate(plan, gate, scorer, key)


def check_baseline(
    plan: Plan, baseline: Baseline | None, variant: str, stopped_early: Json | None = None
) -> None:
    """`stopped_early` is from the record of a run that is scored again, and so lacks queries."""
    answers = find_stage(plan.stages, BaselineAnswers)
    gated = [name for name in plan.config.gates if _needs_baseline(plan, name)]
    if gated and baseline is None:
        why = "needs a baseline" if _scorer(plan, gated[0])[0].is_relative else "has max_drop"
        raise JobError(
            f"{plan.name}: the gate on {gated[0]} {why}, so pass "
            f"{argument('baseline', 'DIR')}, or {argument('baseline', 'none')} on a first run"
        )
    if not (baseline and (run := baseline.run(variant))):
        for name in (scorer.name for scorer in plan.scorers if answers and scorer.is_relative):
            note(
                f"{plan.name}: {name} is skipped, and costs nothing, without {argument('baseline', 'DIR')}"
            )
        return
    if plan.name in run.sheets:
        _match_again(run, plan)
        include_baseline(run.sheets[plan.name], plan)
        pairing = planned_pairing(run.sheets[plan.name], plan, stopped_early)
        if answers:
            answers.read(run.sheets[plan.name], pairing.ids())
        deciding = [
            name
            for name in plan.config.gates
            if name in gated or _scorer(plan, name)[0].is_relative
        ]
        deciding += [plan.config.primary.score] if plan.config.primary else []
        problems = [*_too_few_shared(pairing), *_scored_otherwise(pairing.baseline, plan, deciding)]
        problems, changes = problems if deciding else [], pairing.changes()
    else:
        problems, changes = ["it lacks this task"] if gated else [], "the baseline lacks this task"
    if problems and not baseline.forced:
        raise JobError(
            f"{run.name} is no fair baseline for {plan.name}: {'; '.join(problems)}. Run the "
            "baseline again, or pass --force_baseline to use it anyway"
        )
    for problem in problems:
        note(f"{plan.name}: the baseline was forced, though {problem}")
    if changes and not any(changes in problem for problem in problems):
        note(f"{plan.name}: {changes}")


def planned_pairing(baseline: AnySheet, plan: Plan, stopped_early: Json | None = None) -> Pairing:
    """Of all the plan's queries, before they are scored."""
    record: Json = {"queries_hash": labels_hash(plan.samples), "metrics": {}}
    record |= {"stopped_early": stopped_early} if stopped_early else {}
    return Pairing(baseline, Sheet(plan.name, record, plan.samples))


def check_one_opponent(plans: Sequence[Plan]) -> None:
    """`plans` are those of all variants. Wins against different runs cannot be ranked."""
    opponents: dict[str, str | None] = {}
    for plan in plans:
        name = plan.config.primary.score if plan.config.primary else plan.scorers[0].name
        answers = find_stage(plan.stages, BaselineAnswers)
        if (
            answers
            and _scorer(plan, name)[0].is_relative
            and opponents.setdefault(plan.name, answers.against) != answers.against
        ):
            raise JobError(
                f"{plan.name}: {name} ranks the variants, so they need one baseline; "
                "name one variant of the baseline's matrix"
            )


def _too_few_shared(pairing: Pairing) -> Iterator[str]:
    """Or a change could pass its gates by deleting or editing the queries that it fails."""
    shared = pairing.count + len(pairing.edited)
    had, has = shared + len(pairing.removed), shared + len(pairing.added)
    same: float = pairing.count
    if early := pairing.candidate.record.get("stopped_early"):
        # Its queries are a random part of its dataset, and stand for the rest.
        same, has = same * early["of"] / has, early["of"]
    if pairing.relabelled or same < max(had * _MIN_KEPT, has * _MIN_COVERED):
        yield (
            f"it has {had:,} queries and this job {has:,}, of which too few are the same"
            + (f" ({changes})" if (changes := pairing.changes()) else "")
        )


def _scored_otherwise(old: AnySheet, plan: Plan, scores: list[str]) -> Iterator[str]:
    scorers = {scorer.name: scorer for name in scores for scorer in [_scorer(plan, name)[0]]}
    if any(scorer.is_relative for scorer in scorers.values()):
        # Such a score rests on the baseline's answers, and skips each one that is missing.
        failed = sum(bool(sample.error) for sample in old.whole_samples())
        if failed / len(old.rows) > plan.config.max_failed:
            yield f"{failed:,} of its {len(old.rows):,} answers failed, more than max_failed allows"
    scorers = {name: scorer for name, scorer in scorers.items() if not scorer.is_relative}
    metrics = {name: {**own.hashes, "judges": own.judges} for name, own in scorers.items()}
    problems = list(changes_in_scoring(old.record, {"metrics": metrics}, list(metrics)))
    yield from problems
    for name, scorer in scorers.items() if not problems else ():
        if may_hide_a_change(old.record["metrics"][name], scorer.config):
            note(
                f"{plan.name}: the baseline of {name} is from release 0.1.0, which "
                "recorded neither a metric's code nor all its params, so a change may be missed"
            )
    shares = [old.failed(name).mean() for name in metrics if name in old.record["metrics"]]
    if max(shares, default=0) > plan.config.max_failed:
        yield "more of its scores failed than max_failed allows"


def _match_again(run: Run[SampleSummary], plan: Plan) -> None:
    """Scores an old baseline's answers by today's rule, or the same answers would show a drop."""
    sheet = run.sheets[plan.name]

    async def rescore(scorer: Scorer) -> None:
        samples = read_run(Path(run.name)).sheets[plan.name].rows
        for row, sample in zip(sheet.rows, samples, strict=True):
            (score,) = await scorer.score([sample])
            stored = row.scores[scorer.name]
            if stored.status == score.status and stored.values != score.values:
                stored.values = score.values
                note(
                    f"{plan.name}: the baseline's {scorer.name} is scored again, since release "
                    "0.1.0 ignored signs and decimal points"
                )

    for scorer in plan.scorers:
        if default_rule_changed(sheet.record["metrics"].get(scorer.name, {}), scorer.hashes):
            run_to_end(rescore(scorer))


def _needs_baseline(plan: Plan, name: str) -> bool:
    has_drop = any(gate.max_drop is not None for gate in plan.config.gates[name])
    return has_drop or "baseline" in _scorer(plan, name)[0].metric.needs


def _check_has_baseline_value(scorer: Scorer, key: str) -> None:
    if scorer.is_relative and key != scorer.first_key:
        raise JobError(f"the baseline has no {key} to compare with; name {scorer.name} alone")


def _scorer(plan: Plan, name: str) -> tuple[Scorer, str]:
    scorers = {scorer.name: scorer for scorer in plan.scorers}
    metric, key = split_name(name, scorers)
    scorer = scorers[metric]
    if key and scorer.metric.keys and key not in scorer.metric.keys:
        raise JobError(f"{metric} has no key '{key}'; {suggestion(key, scorer.metric.keys)}")
    return scorer, key or scorer.first_key


def _check_primary(plan: Plan, primary: Primary) -> None:
    scorer, key = _scorer(plan, primary.score)
    _check_has_baseline_value(scorer, key)
    scale = scorer.scale(key)
    if primary.margin and scale.total != "sum" and primary.margin >= scale.high - scale.low:
        raise JobError(
            f"a margin of {primary.margin:g} would make every run the same, since the score goes "
            f"from {scale.low:g} to {scale.high:g}; give it in the score's units, such as 0.02"
        )


def _check_gate(plan: Plan, gate: Gate, scorer: Scorer, key: str) -> None:
    if gate.max_drop is not None:
        _check_has_baseline_value(scorer, key)
    for name, value in gate.slice.items():
        values = slice_positions(plan.samples, name)
        if not any(is_in_slice(sample, {name: value}) for sample in plan.samples):
            raise JobError(f"no sample's {name} is '{value}'; {suggestion(str(value), values)}")
    scale = scorer.scale(key)
    if gate.max_drop and scale.total != "sum" and gate.max_drop >= scale.high - scale.low:
        note(
            f"{plan.name}: max_drop {gate.max_drop:g} on {scorer.name} can never fail, since the score "
            f"goes from {scale.low:g} to {scale.high:g}; give it in the score's units, such as 0.02"
        )
    for limit in (gate.min, gate.max):
        if limit is not None and scale.total != "sum" and not scale.low <= limit <= scale.high:
            raise JobError(f"{limit:g} is outside the range, {scale.low:g} to {scale.high:g}")

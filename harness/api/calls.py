"""The functions of the Python API.

pytest prints the arguments of each frame of a traceback, and a job may hold a key. So each function
hides its own frame with `__tracebackhide__`, and raises a new error that lacks the deeper frames.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from harness.api.results import Results, as_path
from harness.api.run import Runs, run_job, score_samples
from harness.api.samples import Samples, read_samples
from harness.api.score import score_run
from harness.core.environment import private_dotenv
from harness.core.errors import JobError, suggestion
from harness.core.loops import run_to_end
from harness.core.metrics import Metric
from harness.core.progress import progress_after
from harness.core.records import Json
from harness.core.redaction import scrub
from harness.engine.planning.gates import Baseline
from harness.job.source import Source

Metrics = str | Metric | Mapping[str, Any] | Sequence[str | Metric | Mapping[str, Any]]
_TASK = "samples"
_QUIET_SECONDS = 3


class Settings(TypedDict, total=False):
    params: Mapping[str, Any] | None
    budget: Mapping[str, float] | None
    prices: Mapping[str, Mapping[str, float]] | None
    cache: bool


def run_eval(
    job: str | os.PathLike[str] | Mapping[str, Any],
    output_dir: str | os.PathLike[str] | None = None,
    *,
    overrides: Sequence[str] = (),
    baseline: str | os.PathLike[str] | None = None,
    cache: bool = True,
) -> Results:
    """Run a job, given as a file or a dict, and write its output folder, as `harness run_eval` does.

    overrides: each is `KEY=VALUE`, as for `--set`.
    baseline: the run that `max_drop` gates compare with; "none" if there is none yet.
    cache: whether to read and write the cache of model calls.

    Raises `JobError` if the job, an input or a credential is wrong. Failed scores and gates that
    do not hold raise nothing: see `Results.complete` and `Results.assert_passes`.
    """
    __tracebackhide__ = True

    def run() -> Results:
        source = Source.from_dict(job) if isinstance(job, Mapping) else Path(job)
        output = Path(output_dir) if output_dir else None
        changes = [overrides] if isinstance(overrides, str) else overrides
        against = Baseline.named(str(as_path(baseline, "a folder"))) if baseline else None
        with progress_after(_QUIET_SECONDS):
            return _results(*run_job(source, output, changes, baseline=against, use_cache=cache))

    try:
        return run()
    except JobError as error:
        raise _safe(error) from None


def score(
    folder: str | os.PathLike[str],
    output_dir: str | os.PathLike[str],
    metrics: Metrics = (),
    *,
    overrides: Sequence[str] = (),
    baseline: str | os.PathLike[str] | None = None,
    cache: bool = True,
) -> Results:
    """Score a finished run with other metrics or another judge, as `harness score` does.

    folder: the run's output folder, which is not changed.
    metrics: those to add or to score again, as for `evaluate`. The run's other scores are kept.
    overrides, baseline, cache: as for `run_eval`, which also raises the same errors.
    """
    __tracebackhide__ = True

    def run() -> Results:
        source, output = (as_path(path, "an output folder") for path in (folder, output_dir))
        named = [metrics] if isinstance(metrics, Metric) else metrics
        changes = [overrides] if isinstance(overrides, str) else overrides
        against = Baseline.named(str(as_path(baseline, "a folder"))) if baseline else None
        with progress_after(_QUIET_SECONDS):
            return _results(
                *score_run(source, output, named, changes, baseline=against, use_cache=cache)
            )

    try:
        return run()
    except JobError as error:
        raise _safe(error) from None


def evaluate(samples: Samples, metrics: Metrics, **settings: Unpack[Settings]) -> Results:
    """Score samples that are in memory. No file is written but the cache.

    samples: one or many; each is a `Sample` or a dict of its fields. A DataFrame's rows also serve.
    metrics: as a job's task has them, and `@metric` objects wherever a name or a `type` may stand.
    params: the judges, as under a task's `params`.
    budget, prices: as in a job.
    cache: whether to read and write the cache of model calls. True by default.

    Raises `JobError` if an argument or a credential is wrong. A failed score raises nothing.
    """
    __tracebackhide__ = True
    try:
        return run_to_end(evaluate_async(samples, metrics, **settings))
    except JobError as error:
        raise _safe(error) from None


async def evaluate_async(
    samples: Samples, metrics: Metrics, **settings: Unpack[Settings]
) -> Results:
    """`evaluate`, on the caller's event loop. Cancelling it stops its calls."""
    __tracebackhide__ = True
    try:
        source = _job(samples, metrics, settings)
        with progress_after(_QUIET_SECONDS), private_dotenv():
            return _results(*await score_samples(source, settings.get("cache", True)))
    except JobError as error:
        raise _safe(error) from None


def _job(samples: Samples, metrics: Metrics, settings: Settings) -> Source:
    for name in settings.keys() - Settings.__optional_keys__:
        hint = suggestion(name, Settings.__optional_keys__)
        if name.startswith("judge_"):
            hint = f"give it as params={{'{name}': ...}}"
        raise JobError(f"there is no argument '{name}'; {hint}")
    task = {"metrics": [metrics] if isinstance(metrics, Metric) else metrics}
    job = {
        "tasks": {_TASK: task | {"params": settings.get("params")}},
        "budget": settings.get("budget"),
        "prices": settings.get("prices") or {},
    }
    return Source.from_dict(job, read_samples(samples))


def _results(summary: Json, runs: Runs) -> Results:
    """With the samples as `load` would give them: in a list, even if there are many."""
    for sheet in (sheet for run in runs.values() for sheet in run.sheets.values()):
        sheet.rows = [sample.model_copy(update={"place": ""}) for sample in sheet.rows]
    return Results(summary, runs)


def _safe(error: JobError) -> JobError:
    return error if os.environ.get("HARNESS_DEBUG") else JobError(scrub(str(error)))

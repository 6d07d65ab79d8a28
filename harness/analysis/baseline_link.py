"""How a run notes its baseline in `results.yml`, and how its report finds that run again."""

import os
from contextlib import suppress
from pathlib import Path

from harness.analysis.comparison import Candidate
from harness.analysis.stored import KEPT_BASELINE, AnyRun, Run, read_run
from harness.core.errors import JobError
from harness.core.records import Json, Sample

_MAX_BYTES = 100_000_000  # of its samples, which take several times that in memory


def baseline_record(baseline: AnyRun, candidate: Candidate, output: str | None) -> Json:
    return {
        "name": baseline.name,
        "path": os.path.relpath(baseline.name, output),
        "identity": baseline.identity,
        "settings": {key: list(values) for key, values in candidate.settings.items()},
    }


def baseline_of(run: Run[Sample]) -> Run[Sample] | None:
    """None if it was moved or replaced, is too large, or has text that this run would redact."""
    record = run.results.get("baseline")
    if not record or any(key.startswith("redact") for key in record["settings"]):
        return None
    own = run.folder or run.results["config"]["output_dir"]
    # Not `own / path`, since the run's own folder may not exist yet.
    noted = Path(os.path.normpath(Path(own, record["path"])))
    for folder in (noted, noted / KEPT_BASELINE):
        if sum(path.stat().st_size for path in folder.glob("*/samples.jsonl")) <= _MAX_BYTES:
            with suppress(JobError):
                if (found := read_run(folder)).identity == record["identity"]:
                    return found
    return None

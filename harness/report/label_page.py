"""The page of `harness label`. It is given the samples' texts, and never their scores."""

import math
from collections.abc import Sequence

from harness.analysis.labels import HEADER, TEXTS, is_preference, row_to_label, texts_of
from harness.analysis.sheet import Column
from harness.analysis.stored import Run
from harness.core.console import collected_notes, note
from harness.core.hashing import digest
from harness.core.metrics import Scale
from harness.core.records import Json, Sample
from harness.files.spreadsheet import csv_lines
from harness.job.forms import gather
from harness.plugin.catalogue import stored_meanings
from harness.report.page import filled

MARK = b"harness labels</title>"
SAVED_AS = "labels.csv"
_AFTER_COMMENT = HEADER.index("comment") + 1
# By what a metric's role says that it finds.
_QUESTIONS = {
    "supported": "Do the passages support everything that the answer says?",
    "correct": "Is the answer correct, going by the references?",
    "answered": "Does the system attempt an answer?",
    "evidence_found": "Do the passages hold what is needed to answer?",
    "facts_covered": "Does the answer give the facts that the passages offer for the question?",
}
_SIDES: list[Json] = [
    {"key": "a", "value": 1, "text": "A is better"},
    {"key": "t", "value": 0.5, "text": "Tie"},
    {"key": "b", "value": 0, "text": "B is better"},
]


def label_page(
    run: Run[Sample],
    task: str,
    column: Column,
    samples: Sequence[Sample],
    seed: int,
    question: str | None,
) -> str:
    config = gather({"config": run.results["config"]}).get("tasks", {}).get(task, {})
    params = (config.get("metrics", {}).get(column.metric) or {}).get("params") or {}
    record = run.sheets[task].record["metrics"][column.metric]
    role = record.get("role") or {}
    by_role = _QUESTIONS.get(role["finding"]) if role.get("key") == column.key else None
    scale = column.scale
    choices = _choices(scale, params.get("scale") if "criterion" in params else None)
    if len(choices) != 2 or not scale.higher_is_better:
        by_role = None  # those are questions of yes and no, where yes is good
    asked = params.get("criterion") or by_role
    if is_preference(column):
        asked, choices = f"Which answer is better? {asked or ''}".strip(), _SIDES
    question = question or asked
    with collected_notes():  # so that a note about many samples is made once
        shown = [_sample(sample, column, seed) for sample in samples]
    data = {
        # A browser may give all local files one storage, so the key tells this page's labels apart.
        "key": f"harness-labels-{digest(run.identity, task, column.label, seed).hex()}",
        "file": SAVED_AS,
        "header": "".join(csv_lines(HEADER, [])),
        "samples": shown,
    }
    return filled(
        "label.html",
        ["label.js"],
        score=column.label,
        question=question or f"How do you rate this sample for {column.label}?",
        summary=None if question else stored_meanings(column.metric, record)["summary"],
        instructions=(config.get("params") or {}).get("judge_instructions"),
        scale=scale,
        limits={"min": scale.low, "max": scale.high},
        choices=choices,
        data=data,
    )


def _choices(scale: Scale, levels: Json | None) -> list[Json]:
    """A key for each value, unless the scale has too many: then a number is typed."""
    if (scale.low, scale.high) == (0, 1) and not levels:
        words = ("Yes", "No") if scale.higher_is_better else ("Yes, it has this fault", "No fault")
        return [
            {"key": "y", "value": 1, "text": words[0]},
            {"key": "n", "value": 0, "text": words[1]},
        ]
    if not 0 <= scale.low < scale.high <= 9 or scale.low % 1 or scale.high % 1:
        return []
    best = scale.low + scale.high - scale.worst
    texts = {int(grade): text for grade, text in (levels or {}).items()} or {
        grade: {scale.worst: "worst", best: "best"}.get(grade, "")
        for grade in range(math.ceil(scale.low), math.ceil(scale.high) + 1)
    }
    return [{"key": str(grade), "value": grade, "text": texts[grade]} for grade in sorted(texts)]


def _sample(sample: Sample, column: Column, seed: int) -> Json:
    """With its line of the CSV, before and after the two cells that the page fills in."""
    cells = row_to_label(sample, column, seed)
    _, start, end = csv_lines([sample.id, str(sample.run)], [cells[_AFTER_COMMENT:]])
    texts: Json = dict(zip(TEXTS, texts_of(sample, column), strict=True))
    texts |= {"context": sample.contexts, "references": sample.references}
    shown = {"check": cells[-1], "start": start.rstrip(), "end": end, "texts": texts}
    if not is_preference(column):
        return shown
    side = "AB"[digest("side", seed, sample.id, sample.run)[0] % 2]
    asked = {name: texts[name] for name in ("history", "query", "references")}
    return shown | {"side": side, "texts": asked | _pair(sample, column, side)}


def _pair(sample: Sample, column: Column, side: str) -> Json:
    """Both answers with their passages. The sample's own is on this `side`, A or B."""
    details, other = sample.scores[column.metric].details, "B" if side == "A" else "A"
    # The baseline's is stored stripped, so white space would give the other one away.
    texts = {
        f"answer_{side}": (sample.answer or "").strip(),
        f"answer_{other}": details["baseline_answer"],
    }
    if "baseline_passages" not in details:
        note(
            "the page shows no passages, since this run did not store the baseline's; "
            f"`harness score --metrics {column.metric}` adds them"
        )
        return texts
    if (passages := details["baseline_passages"]) is None:
        return texts | {"context": sample.contexts}
    return texts | {f"context_{side}": sample.contexts, f"context_{other}": passages}

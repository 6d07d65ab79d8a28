"""The summary that `run_eval` prints when it ends."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.analysis.diagnosis import CAUSES, advice
from harness.analysis.gates import gate_name
from harness.analysis.preference import pair_summary
from harness.analysis.stats.calibration import MIN_ON_EACH_SIDE
from harness.analysis.unjudged import percent
from harness.core.display import Block, Bullets, Quote, Table, as_text, one_line
from harness.core.figures import figure, interval
from harness.core.records import Json
from harness.report.ranking import ranking_blocks
from harness.report.usage import amount_text, usage_blocks

_MAX_SLICES = 12
_WELL_LABELLED = 0.9
_STATES = ("scored", "skipped", "failed")


def summary(results: Json) -> str:
    """`results` is what results.yml or matrix.yml holds."""
    blocks = list(verdict_blocks(results))
    if "ranking" in results:
        blocks += ranking_blocks(results)
        for overlap in results["index_overlaps"]:
            blocks.append(f"{overlap['variant']}, {overlap['task']}: {_overlap(overlap)}")
        blocks += [*gate_table(results["gates"]), f"Spent now: {amount_text(results['spent'])}."]
        return as_text([*blocks, _wrote(results["output_dir"], "matrix.yml") + "."])
    for task in results["tasks"]:
        blocks += [*_task(results, task), *_slices(results, task), _diagnosis(results, task)]
    blocks += [*usage_blocks(results["usage"], estimated=False), *gate_table(results["gates"])]
    wrote = _wrote(results["config"]["output_dir"], "results.yml")
    return as_text([*blocks, f"{wrote} in {results['usage']['duration_s']:.1f} s."])


def verdict_blocks(results: Json) -> Iterator[Block]:
    """The sentence of a matrix, or of each task of a run that had a baseline."""
    if "recommendation" in results:
        yield results["recommendation"]
    if results.get("cautions"):
        yield Bullets("Take care:", results["cautions"])
    verdicts = results.get("verdicts", {})
    for task, verdict in verdicts.items():
        variant = f"{results.get('recommended')} against the baseline: " * ("ranking" in results)
        yield variant + f"{task}: " * (len(verdicts) > 1) + verdict["sentence"]
        if verdict["cautions"]:
            yield Bullets("Take care:", verdict["cautions"])


def stored_scores(results: Json, task: str, metric: str) -> Json:
    """The `value` and `stats` of each key of a metric."""
    name = results["tasks"][task]["metrics"][metric]["result_name"]
    return dict(results["results"]["tasks"][task]["metrics"][name]["scores"])


def score_table(results: Json, task: str, title: str, lower_mark: str) -> Table:
    """`lower_mark` follows the name of a score of which less is better."""
    rows: list[list[str]] = []
    primary = results["tasks"][task].get("primary")
    for metric, about in results["tasks"][task]["metrics"].items():
        for number, (key, score) in enumerate(stored_scores(results, task, metric).items()):
            label = metric if len(about["keys"]) == 1 else f"{metric}.{key}"
            label += "" if about["keys"][key]["higher_is_better"] else lower_mark
            counts = [f"{score['stats'][state]:,}" for state in _STATES]
            cells = [figure(score["value"]), interval(score["stats"]["ci95"]), *counts]
            if primary == f"{metric}.{key}" or (primary == metric and not number):
                rows.insert(0, [f"{label} (primary)", *cells])
            elif not number or score["value"] is not None:  # a further key may apply to no sample
                rows.append([label, *cells])
    return Table([title, "value", "95% interval", *_STATES], rows)


def unscored_reasons(task: Json) -> dict[tuple[str, int, str], list[str]]:
    """The metrics by state, count and reason, since one failed call often fails several."""
    metrics = defaultdict(list)
    for metric, about in task["metrics"].items():
        for state in ("failed", "skipped"):
            for cause in about[state]:
                metrics[state, cause["count"], cause["reason"]].append(metric)
    shown = {reason for _, _, reason in metrics}
    for cause in task.get("errors", ()):
        if cause["reason"] not in shown:  # the task has only metrics of retrieval
            metrics["failed", cause["count"], cause["reason"]].append("answers")
    return metrics


def feedback_summary(results: Json, task: str) -> str | None:
    if not (found := results.get("feedback", {}).get(task)):
        return None
    counts = f"{found['up']:,} up, {found['down']:,} down"
    if found["middle"] not in (None, 0, 0.5):
        counts += f", taking ratings below {found['middle']:g} for down"
    if not found["scores"]:
        needed = f"{MIN_ON_EACH_SIDE} ratings of each kind"
        return f"There is too little feedback to check the scores against: {counts}. It takes {needed}."
    telling = [own for own in found["scores"][:3] if (own["ci95"] or [own["auroc"]])[0] > 0.5]
    if not telling:
        return f"No score predicts a thumbs-down better than chance ({counts})."
    best, *others = (
        f"{score['score']} (AUROC {score['auroc']:.2f}, {interval(score['ci95'], '{:.2f}'.format)})"
        for score in telling
    )
    rest = f", then by {' and '.join(others)}" if others else ""
    return f"A thumbs-down is best predicted by {best}{rest}. Feedback: {counts}."


def unjudged_summary(task: Json) -> str | None:
    """Under the default rule, only if the labels miss many of the hits."""
    about = task.get("unjudged")
    if not about or (about["rule"] == "zero" and about["judged"] >= _WELL_LABELLED):
        return None
    rest = {
        "zero": "count as not relevant; the task's `unjudged` can skip them or have them graded",
        "skip": "are skipped",
        "judge": f"are model-labelled, by {about.get('judge')}",
    }
    share = f"{percent(about['judged'])} of the top {about['k']} hits have a label"
    return f"{share}. The others {rest[about['rule']]}."


def chunk_summary(task: Json) -> str | None:
    if not (chunks := task.get("chunks")):
        return None
    words, context = chunks["words"], chunks["context"]
    top_k = f" top_k ({task['top_k']}) counts documents, not chunks." if task["top_k"] else ""
    return (
        f"Chunks: {chunks['count']:,} from {chunks['documents']:,} documents, of {words['min']:,} to "
        f"{words['max']:,} words (median {words['median']:,}).\n"
        f"The mean context has {context['chunks']:g} chunk{'s' * (context['chunks'] != 1)} and "
        f"{context['words']:,.0f} words; pipeline.context_k is its limit.{top_k}"
    )


def _wrote(folder: str, summary: str) -> str:
    report = Path(folder, "report.html")
    return f"Wrote {Path(folder, summary)}" + f" and {report}" * report.exists()


def _slices(results: Json, task: str) -> Iterator[Block]:
    """A table for each slice field, with each metric's first key."""
    metrics = results["tasks"][task]["metrics"]
    for field, slices in results["results"]["tasks"][task].get("slices", {}).items():
        if len(slices) > _MAX_SLICES:
            yield f"The {len(slices)} slices of {field} are in results.yml and the report."
            continue
        rows = []
        for metric, about in metrics.items():
            for value, part in slices.items():
                score = next(iter(part["metrics"][about["result_name"]]["scores"].values()))
                cells = [figure(score["value"]), interval(score["stats"]["ci95"])]
                rows.append([metric, one_line(value, 40), *cells, f"{score['stats']['scored']:,}"])
        yield Table([task, field, "value", "95% interval", "scored"], rows, labels=2)


def _diagnosis(results: Json, task: str) -> Table:
    counts, needs = results["diagnosis"][task]["counts"], results["diagnosis"][task]["needs"]
    words = CAUSES | ({"unknown": f"unknown; {advice(needs, counts['unknown'])}"} if needs else {})
    rows = [[words[cause], f"{count:,}"] for cause, count in counts.items() if count]
    return Table(["diagnosis", "samples"], rows)


def gate_table(gates: Sequence[Json], quote: Quote = one_line) -> list[Table]:
    several_tasks, rows = len({gate["task"] for gate in gates}) > 1, []
    for gate in gates:
        names = filter(None, [gate.get("variant"), gate["task"] * several_tasks, gate_name(gate)])
        status = gate["status"] if gate["holds"] else gate["status"].upper()
        rows.append([quote(": ".join(names), 300), status, quote(gate["reason"], 500)])
    return [Table(["gate", "status", "why"], rows, labels=3)] if rows else []


def _task(results: Json, task: str) -> Iterator[Block]:
    yield score_table(results, task, title=task, lower_mark=" (lower is better)")
    if early := results["tasks"][task].get("stopped_early"):
        yield f"The run stopped early, after {early['queries']:,} of {early['of']:,} queries."
    if feedback := feedback_summary(results, task):
        yield feedback
    if unjudged := unjudged_summary(results["tasks"][task]):
        yield unjudged
    if pairs := pair_summary(results["tasks"][task]):
        yield pairs
    if chunks := chunk_summary(results["tasks"][task]):
        yield chunks
    if overlap := results["tasks"][task].get("index_overlap"):
        yield _overlap(overlap)
    if reasons := unscored_reasons(results["tasks"][task]):
        yield "\n".join(
            f"{', '.join(metrics)}: {count:,} {state}: {reason}"
            for (state, count, reason), metrics in reasons.items()
        )


def _overlap(overlap: Json) -> str:
    return (
        f"The approximate index finds {figure(overlap['value'])} of the hits of exact search "
        f"(95% interval: {interval(overlap['ci95'])}; queries: {overlap['queries']})."
    )

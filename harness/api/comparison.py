"""`compare`, and how its result is shown."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from harness.analysis.comparison import Candidate, Difference, check_comparable, compare_runs
from harness.analysis.stats.paired import ALPHA
from harness.analysis.stopping import STOP_ALPHA
from harness.analysis.stored import AnyRun
from harness.analysis.themes import with_themes
from harness.analysis.verdict import Verdict
from harness.api.results import RunSource, runs_of
from harness.core.arguments import choose
from harness.core.display import Block, Bullets, Displayable, Quote, Table, as_markdown, one_line
from harness.core.errors import JobError
from harness.core.figures import figure, interval, p_value, signed
from harness.report.summary import gate_table

if TYPE_CHECKING:
    import pandas

_HEADERS = ["baseline", "candidate", "difference", "95% interval", "p adj.", "n", "wins", "losses"]
_MARKUP = re.compile(r"[^\w .,:;()%+=/'-]|\b_|_\b|//|www\.|^[\W\d]")
_MAX_SETTINGS = 30
_SCORES_WITH_EXAMPLES = 3
_LEGEND = (
    "p adj. allows for the number of comparisons, except for a primary score. The intervals do not.\n"
    "undecided (x) means that a true difference smaller than x could easily be missed on these queries."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Displayable):
    """What `compare` returns. `baseline` is the name of that run."""

    baseline: str
    candidates: tuple[Candidate, ...]

    def verdict(self, *, task: str | None = None, run: str | None = None) -> Verdict:
        """What `results.yml` has under `verdicts.<task>`."""
        runs = {candidate.name: candidate.verdicts for candidate in self.candidates}
        return choose(choose(runs, run, "run", "the comparison"), task, "task", "the comparison")

    @property
    def differences(self) -> tuple[Difference, ...]:
        """Those of every candidate, task, score and slice."""
        return tuple(row for candidate in self.candidates for row in candidate.differences)

    def difference(
        self, score: str, *, task: str | None = None, run: str | None = None
    ) -> Difference:
        """Over all queries, in `metric.key`, or in the first compared key of `metric`."""
        runs = {candidate.name: candidate.differences for candidate in self.candidates}
        rows = [row for row in choose(runs, run, "run", "the comparison") if not row.slice]
        task = choose({row.task: row.task for row in rows}, task, "task", "the comparison")
        rows = [row for row in reversed(rows) if row.task == task]
        scores = {name: row for row in rows for name in (row.metric, f"{row.metric}.{row.score}")}
        return choose(scores, score, "score", "the comparison")

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each of `differences`, without the queries that moved most."""
        import pandas

        table = pandas.DataFrame(map(asdict, self.differences))
        return table.drop(columns=["largest_losses", "largest_wins"])

    def _blocks(self, quote: Quote) -> Iterator[Block]:
        yield from _openings(self.candidates, quote, with_gates=False)
        for candidate in self.candidates:
            yield self._title(candidate, quote)
            yield from _details(candidate, quote)
        yield _LEGEND

    def _title(self, candidate: Candidate, quote: Quote) -> str:
        return f"{quote(candidate.name, 100)} against {quote(self.baseline, 100)}"


def compare(
    baseline: RunSource,
    *candidates: RunSource,
    metrics: Sequence[str] = (),
    slices: Sequence[str] = (),
    primary: str | None = None,
) -> Comparison:
    """Say whether each candidate is better or worse than the baseline, as `harness compare` does.

    Each is `Results` or an output folder. A matrix stands for its variants, best first.
    metrics: the scores to compare, as `metric` or `metric.key`. By default, all.
    slices: metadata fields to compare by, besides the tasks' own.
    primary: the score that decides, in place of the tasks' own.
    """
    runs = [run for source in (baseline, *candidates) for run in runs_of(source)]
    if len(runs) < 2:
        raise JobError("pass a candidate after the baseline")
    runs = with_themes([_named(runs, number) for number in range(len(runs))])
    metrics, slices = ([names] if isinstance(names, str) else names for names in (metrics, slices))
    compared = compare_runs(runs[0], runs[1:], metrics, slices, primary)
    check_comparable(runs[0], compared)
    return Comparison(baseline=runs[0].name, candidates=tuple(compared))


def markdown_of(comparison: Comparison) -> str:
    """For a pull request: the verdicts and gates, with the tables folded away below them."""
    blocks = list(_openings(comparison.candidates, _prose, with_gates=True))
    blocks.append("<details><summary>Every score, and the queries that moved most</summary>")
    for candidate in comparison.candidates:
        blocks.append(f"### {comparison._title(candidate, _code_span)}")
        blocks += _details(candidate, _code_span, markdown=True)
    return "\n\n".join(map(as_markdown, [*blocks, _LEGEND, "</details>"]))


def _openings(candidates: Sequence[Candidate], quote: Quote, with_gates: bool) -> Iterator[Block]:
    """Each candidate's sentences and cautions. A caution that holds for all of them comes once."""
    are_several, cautions = len(candidates) > 1, list(map(_cautions, candidates))
    shared = [text for text in cautions[0] if are_several and all(text in own for own in cautions)]
    for candidate, own in zip(candidates, cautions, strict=True):
        for task, verdict in candidate.verdicts.items():
            names = [candidate.name] * are_several + [task] * (len(candidate.verdicts) > 1)
            yield ": ".join([*(quote(name, 100) for name in names), quote(verdict.sentence, 500)])
        if rest := [quote(text, 400) for text in own if text not in shared]:
            yield Bullets("Take care:", rest)
        if with_gates:
            yield from gate_table(candidate.gates, _code_span)
    if shared:
        yield Bullets("Take care, with every candidate:", [quote(text, 400) for text in shared])


def _cautions(candidate: Candidate) -> list[str]:
    verdicts = candidate.verdicts.items()
    of_tasks = [f"{task}: {caution}" for task, verdict in verdicts for caution in verdict.cautions]
    return list(dict.fromkeys([*candidate.warnings, *of_tasks]))


def _details(candidate: Candidate, quote: Quote, markdown: bool = False) -> Iterator[Block]:
    for task in dict.fromkeys(row.task for row in candidate.differences):
        rows = [row for row in candidate.differences if row.task == task]
        rows.sort(key=lambda row: not row.primary)
        themes = candidate.themes.get(task)
        folded = [row for row in rows if themes in (row.slice or ()) and row.verdict == "undecided"]
        cells = [_cells(row, quote, markdown) for row in rows if row not in folded]
        if rows[0].primary and candidate.verdicts[task].stopped_early:
            cells[0][2 + _HEADERS.index("95% interval")] += f" ({1 - STOP_ALPHA:.1%})"
        yield Table([quote(task, 100), "verdict", *_HEADERS], cells, labels=2)
        if folded:
            yield f"Undecided themes: {len(folded)}. To list them, add --slices {themes}."
        yield from _examples(rows, quote)
    yield _settings(candidate, quote)


def _named(runs: list[AnyRun], number: int) -> AnyRun:
    """A run from `evaluate` has no name, and two runs in memory may have the same."""
    run = runs[number]
    clash = any(other.name == run.name and other.results != run.results for other in runs)
    if run.results["config"]["output_dir"] and not clash:
        return run
    candidate = f"candidate {number}" if len(runs) > 2 else "candidate"
    return replace(run, name=candidate if number else "baseline")


def _code_span(text: str, most: int) -> str:
    """In a code span, users' text cannot become markup, a link or a mention."""
    text = one_line(text, most)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _prose(text: str, most: int) -> str:
    """A line of ours that may quote users' text. It stays as it is unless it could be markup."""
    return _code_span(text, most) if _MARKUP.search(text) else one_line(text, most)


def _cells(row: Difference, quote: Quote, markdown: bool) -> list[str]:
    where = "".join(f" [{field}={value}]" for field, value in (row.slice or {}).items())
    verdict: str = row.verdict
    if verdict != "undecided":
        verdict = f"**{verdict}**" if markdown else verdict
    elif not row.comparable:
        verdict += " (scored differently)"
    elif _is_too_small(row):
        verdict += " (too small to matter)"
    else:
        verdict += f" ({'too few queries' if row.detectable is None else figure(row.detectable)})"
    label = quote(row.label + where, 100) + ("" if row.higher_is_better else " (lower is better)")
    label += " (primary)" * row.primary
    values = [figure(row.baseline), figure(row.candidate), signed(row.difference)]
    counts = [f"{count:,}" for count in (row.n, row.wins, row.losses)]
    return [label, verdict, *values, interval(row.ci95, signed), p_value(row.p_adjusted), *counts]


def _is_too_small(row: Difference) -> bool:
    """Nothing else leaves a difference undecided that is surely there."""
    excludes_zero = row.ci95 is not None and row.ci95[0] * row.ci95[1] > 0
    return row.verdict == "undecided" and row.p_adjusted < ALPHA and excludes_zero


def _examples(rows: list[Difference], quote: Quote) -> Iterator[Bullets]:
    moved = [row for row in rows if not row.slice and row.wins + row.losses]
    moved = [row for row in moved if not _is_too_small(row)]
    for row in sorted(moved, key=lambda row: (not row.primary, row.p_value))[
        :_SCORES_WITH_EXAMPLES
    ]:
        examples = [
            f"{figure(change.baseline)} to {figure(change.candidate)}  "
            + quote(f"{change.id}: {change.query}" if change.query else change.id, 80)
            for change in (*row.largest_losses, *row.largest_wins)
        ]
        yield Bullets(f"Moved most in {quote(row.label, 100)}:", examples)


def _settings(candidate: Candidate, quote: Quote) -> Block:
    changes = [
        f"{quote(key, 100)}: {quote(_setting(old), 100)} to {quote(_setting(new), 100)}"
        for key, (old, new) in candidate.settings.items()
    ]
    if more := changes[_MAX_SETTINGS:]:
        changes = [*changes[:_MAX_SETTINGS], f"and {len(more)} more"]
    return Bullets("Settings that differ:", changes) if changes else "No setting differs."


def _setting(value: object) -> str:
    if value is None:
        return "(not set)"
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)

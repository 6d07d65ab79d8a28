"""What the page's first screen says: the verdict, the failed gates, the faults and the cost."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

from harness.analysis.comparison import Difference
from harness.analysis.cost import per_thousand, total, uncached
from harness.analysis.diagnosis import CAUSES
from harness.analysis.gates import gate_name
from harness.analysis.ranking import ranked_by
from harness.analysis.stored import Run
from harness.core.figures import figure
from harness.core.records import Json, Sample
from harness.report import costs
from harness.report.facets import worse_themes
from harness.report.lineup import Lineup, address
from harness.report.ranking import cost_text
from harness.report.scores import changes, is_of_quality, meaning_of, setting_text, shown_figure

_LARGEST = 3
_ORDER = ("worse", "better", "undecided", "same")
_FAULTS = [cause for cause in CAUSES if cause not in ("fine", "unknown")]
_PURPOSES = {"indexing": "To index", "judging": "To judge"}


@dataclass(frozen=True)
class Line:
    text: str
    where: str = ""  # the run and the task, if the page has several
    link: str | None = None
    tone: str = ""
    value: str = ""
    detail: str = ""
    parts: Sequence["Line"] = ()


class _Cause(NamedTuple):
    samples: int
    growth: int
    line: Line


class Opening:
    def __init__(self, lineup: Lineup) -> None:
        self._lineup, self._matrix = lineup, lineup.matrix or {}
        self._parts = [(run, task) for run in lineup.subjects for task in run.sheets]
        # The runs whose gates, notes and state matter. A baseline's were read in its own time.
        self._judged = lineup.subjects if lineup.is_comparison else lineup.runs

    @property
    def headline(self) -> Line:
        if self._matrix:
            best = f"{self._lineup.runs[0].name} has the best score."
            return Line(self._matrix.get("recommendation", best), tone="chosen")
        if len(self.verdicts) == 1:
            return self.verdicts[0]
        if self.verdicts:
            return self._tally()
        if self.troubles:
            return Line("The run is incomplete.", tone="fail")
        return self._diagnosis()

    @cached_property
    def verdicts(self) -> list[Line]:
        """The worst first."""
        lines = [
            Line(
                own["sentence"],
                self._where(run, task),
                self._link("scores", run, task),
                own["verdict"],
            )
            for run, task, own in self._verdicts
        ]
        return sorted(lines, key=lambda line: _ORDER.index(line.tone))

    @property
    def troubles(self) -> list[Line]:
        """Of the runs that lack scores."""
        remedy = "The same command retries only what is missing."
        return [
            Line(
                f"{reason[0].upper()}{reason[1:]}. {remedy}",
                run.name * (len(self._lineup.runs) > 1),
            )
            for run in self._lineup.runs
            if not run.results["complete"]
            for reason in [run.results["stopped"] or "some scores failed"]
        ]

    @property
    def failed_gates(self) -> list[Line]:
        return [self._gate(run, gate) for run, gate in self._gates if not gate["holds"]]

    @property
    def other_gates(self) -> list[Line]:
        return [self._gate(run, gate) for run, gate in self._gates if gate["holds"]]

    @property
    def other_gates_text(self) -> str:
        counts = Counter(gate["status"] for _, gate in self._gates if gate["holds"])
        if len(self._gates) == counts["pass"]:
            return "Every gate holds"
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        return f"Other gates: {tally}" if self.failed_gates else f"No gate failed: {tally}"

    @property
    def cautions(self) -> list[Line]:
        """One that holds for several tasks is given once."""
        places = defaultdict[str, list[str]](list)
        for run, task, verdict in self._verdicts:
            for text in verdict["cautions"]:
                if not (self.drops and text.startswith("other scores are worse")):
                    places[text].append(self._where(run, task))
        every = len(self._verdicts)
        lines = [Line(text, ", ".join(own) * (len(own) < every)) for text, own in places.items()]
        texts = list(self._matrix.get("cautions", ()))
        if self._lineup.is_comparison:
            warnings = (text for own in self._lineup.candidates for text in own.warnings)
            texts += [text for text in warnings if text.endswith("has this task")]
            texts += filter(None, [self._lineup.problem])
        return [*map(Line, dict.fromkeys(texts)), *lines]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(text for run in self._judged for text in run.results["notes"]))

    @property
    def changes(self) -> list[Line] | None:
        """None without a baseline. In a sweep, the chosen variant's value of what varies."""
        lineup, first = self._lineup, self._lineup.subjects[0]
        if lineup.is_comparison:
            return [
                Line(key, own.name * (len(lineup.runs) > 2), value=text)
                for own in lineup.candidates
                for key, text in changes(own.settings)
            ]
        if self._matrix:
            rivals = filter(None, lineup.comparisons[lineup.detailed.index(first)])
            varied = {key: values[0] for own in rivals for key, values in own.settings.items()}
            return [Line(key, value=setting_text(value)) for key, value in varied.items()]
        noted = first.results.get("baseline")
        return noted and [Line(key, value=text) for key, text in changes(noted["settings"])]

    @cached_property
    def drops(self) -> list[Line]:
        """The other scores that are surely worse, the largest drop first, and one of each metric."""
        if not self._lineup.is_comparison:
            return []
        found = []
        for run, candidate in zip(self._lineup.subjects, self._lineup.candidates, strict=True):
            for row in candidate.differences:
                column = run.sheets[row.task].column(row.label)
                is_said = row.label == candidate.verdicts[row.task].score
                if row.verdict == "worse" and is_of_quality(column) and not (row.slice or is_said):
                    width = column.scale.high - column.scale.low
                    # A score with no range, such as latency, comes after those of quality.
                    size = abs(row.difference) / width if math.isfinite(width) else 0
                    found.append((size, (run.name, row.task, row.metric), self._drop(run, row)))
        lines: dict[object, Line] = {}
        for _, metric, line in sorted(found, key=lambda item: -item[0]):
            lines.setdefault(metric, line)
        return list(lines.values())

    @property
    def main_scores(self) -> list[Line]:
        """For a run that has no verdict."""
        lines = []
        for run, task in self._parts if not (self.verdicts or self._matrix) else ():
            sheet = run.sheets[task]
            column = ranked_by(sheet).column
            if shown := shown_figure(sheet, column):
                detail = f"95% interval {shown['interval']}. {meaning_of(sheet, column)}"
                link = self._link("scores", run, task)
                lines.append(
                    Line(column.label, self._where(run, task), link, "", shown["text"], detail)
                )
        return lines

    @property
    def causes(self) -> list[Line]:
        """The largest first, but before them the one that grew most, which may explain a drop."""
        found = [self._cause(run, cause) for run in self._lineup.subjects for cause in _FAULTS]
        causes = sorted(filter(None, found), key=lambda cause: -cause.samples)
        most = max((cause.growth for cause in causes), default=0)
        causes.sort(key=lambda cause: cause.growth < most)
        return [cause.line for cause in causes[:_LARGEST]]

    @property
    def themes(self) -> list[Line]:
        """Those that are surely worse than the other questions."""
        lines = []
        for run, task in self._parts:
            sheet = run.sheets[task]
            column = ranked_by(sheet).column
            for theme in worse_themes(sheet, column):
                where = {"field": sheet.record["themes"], "slice": theme.name}
                link = self._link("samples", run, task, **where, score=column.label)
                detail = f"{column.label} is {figure(theme.value)}, and {figure(theme.others)} on the rest"
                lines.append(
                    Line(theme.name, self._where(run, task), link, "", f"{theme.size:,}", detail)
                )
        return lines[:_LARGEST]

    @property
    def unexplained(self) -> str:
        count = sum(_counts(run, task)["unknown"] for run, task in self._parts)
        needs = {
            name: 0 for run, task in self._parts for name in run.results["diagnosis"][task]["needs"]
        }
        advice = f" To find out, add {' and '.join(needs)}." if needs else ""
        return f"For {_samples(count)}, nothing shows whether all is well.{advice}" if count else ""

    @property
    def costs(self) -> list[Line]:
        """With an empty cache. In a comparison of two runs, the baseline's come first."""
        runs = self._lineup.runs if len(self._lineup.runs) == 2 and not self._matrix else None
        runs = runs or self._lineup.subjects[:1]
        texts = {name: [_cost(run, purpose) for run in runs] for purpose, name in _PURPOSES.items()}
        texts = {"To run 1,000 queries": list(map(_cost_of_thousand, runs))} | texts
        lines = [
            Line(name, value=" → ".join(dict.fromkeys(text or "nothing" for text in own)))
            for name, own in texts.items()
            if any(own)
        ]
        name = "Paid for all variants" if self._matrix else "Paid in this run"
        paid = costs.paid(self._lineup.runs if self._matrix else runs[-1:])
        return lines and [*lines, Line(name, value=paid or "nothing")]

    @cached_property
    def _verdicts(self) -> list[tuple[Run[Sample], str, Json]]:
        if not self._lineup.is_comparison:
            run = self._lineup.subjects[0]
            stored = (self._matrix or run.results).get("verdicts", {})
            return [(run, task, verdict) for task, verdict in stored.items()]
        pairs = zip(self._lineup.subjects, self._lineup.candidates, strict=True)
        return [
            (run, task, asdict(own)) for run, each in pairs for task, own in each.verdicts.items()
        ]

    @cached_property
    def _gates(self) -> list[tuple[Run[Sample], Json]]:
        return [(run, gate) for run in self._judged for gate in run.results["gates"]]

    def _tally(self) -> Line:
        counts, every = Counter(line.tone for line in self.verdicts), len(self.verdicts)
        noun = "tasks" if len(self._lineup.subjects) == 1 else "comparisons"
        (tone, count), *others = counts.items()
        extent = f"{count} of {every}" if others else "both" if every == 2 else f"all {every}"
        text = f"{tone} in {extent} {noun}" + "".join(f", {own} in {n}" for own, n in others)
        if self.drops and tone != "worse":
            scores = "score is" if len(self.drops) == 1 else "scores are"
            text += f", but {len(self.drops)} other {scores} worse"
        return Line(f"{text.capitalize()}.", tone=tone)

    def _diagnosis(self) -> Line:
        counts = sum((_counts(run, task) for run, task in self._parts), Counter[str]())
        faults = {cause: counts[cause] for cause in _FAULTS if counts[cause]}
        every = _samples(counts.total())
        if not faults:
            known = f"{counts['fine']:,} of {every} are fine, and no fault was found."
            return Line(known if counts["fine"] else f"The run is complete, with {every}.")
        cause = max(faults, key=faults.__getitem__)
        extent = f"in {faults[cause]:,} of them" if len(faults) > 1 else "in all of them"
        return Line(
            f"Something went wrong in {sum(faults.values()):,} of {every}; {extent}, {CAUSES[cause]}."
        )

    def _gate(self, run: Run[Sample], gate: Json) -> Line:
        where = self._where(run, gate["task"], is_named=len(self._judged) > 1)
        state = {"score": gate["score"]}
        for field, value in list((gate["slice"] or {}).items())[:1]:
            state |= {"field": field, "slice": value}
        missed_by = ""
        if gate["status"] == "fail" and gate["value"] is not None:
            missed_by = f"missed by {figure(abs(gate['value'] - gate['limit']))}:"
        link = self._link("samples", run, gate["task"], **state, sort="worst")
        return Line(gate_name(gate), where, link, gate["status"], missed_by, gate["reason"])

    def _drop(self, run: Run[Sample], row: Difference) -> Line:
        link = self._link("samples", run, row.task, score=row.label, show="worse")
        value = f"{figure(row.baseline)} → {figure(row.candidate)}"
        return Line(row.label, self._where(run, row.task), link, "worse", value)

    def _cause(self, run: Run[Sample], cause: str) -> _Cause | None:
        counts = {task: n for task in run.sheets if (n := _counts(run, task)[cause])}
        if not (count := sum(counts.values())):
            return None
        detail, growth, baseline = f"of {_samples(_size(run))}", 0, self._lineup.runs[0]
        if self._lineup.is_comparison:
            before = sum(_counts(baseline, task)[cause] for task in baseline.sheets)
            detail += f"; the baseline had {before:,}" + f" of {_size(baseline):,}" * (
                _size(baseline) != _size(run)
            )
            growth = max(count - before, 0)
        tasks = [
            Line(f"{task} {own:,}", link=self._link("samples", run, task, show=cause))
            for task, own in counts.items()
        ]
        where, words = run.name * (len(self._lineup.subjects) > 1), CAUSES[cause].capitalize()
        link, parts = (None, tasks) if len(run.sheets) > 1 else (tasks[0].link, [])
        return _Cause(count, growth, Line(words, where, link, "", f"{count:,}", detail, parts))

    def _where(self, run: Run[Sample], task: str, is_named: bool = False) -> str:
        is_named |= len(self._lineup.subjects) > 1
        return ", ".join(filter(None, [run.name * is_named, task * (len(self._lineup.tasks) > 1)]))

    def _link(self, view: str, run: Run[Sample], task: str, **state: str) -> str | None:
        if all(run is not own for own in self._lineup.detailed):
            return None
        # What the summary of a sweep says of a variant is not relative to another.
        baseline = self._lineup.runs[0].name if self._lineup.is_comparison else ""
        pair = {"run": run.name, "baseline": baseline} if len(self._lineup.runs) > 1 else {}
        return address(view, task=task, **pair, **state)


def _counts(run: Run[Sample], task: str) -> Counter[str]:
    """As today's diagnosis has them, since a link must lead to as many samples as it says."""
    return Counter(found.cause for found in run.diagnoses[task])


def _size(run: Run[Sample]) -> int:
    return sum(len(sheet.rows) for sheet in run.sheets.values())


def _samples(count: int) -> str:
    return f"{count:,} sample{'s' * (count != 1)}"


def _cost(run: Run[Sample], purpose: str) -> str:
    usage = run.results["usage"]
    return cost_text(total([uncached(usage, task, purpose, alone=False) for task in run.sheets]))


def _cost_of_thousand(run: Run[Sample]) -> str:
    running = total([uncached(run.results["usage"], task, "running") for task in run.sheets])
    return cost_text(per_thousand(running, _size(run)))

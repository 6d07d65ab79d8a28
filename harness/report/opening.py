"""How the page's summary opens: the verdict, the gates, what was changed and what else got worse."""

import math
from collections import Counter, defaultdict
from dataclasses import asdict
from functools import cached_property

from harness.analysis.comparison import Difference
from harness.analysis.gates import gate_name
from harness.analysis.ranking import ranked_by
from harness.analysis.stored import Run
from harness.core.figures import figure
from harness.core.records import Json, Sample
from harness.report import faults
from harness.report.lineup import Line, Lineup
from harness.report.scores import changes, is_of_quality, meaning_of, setting_text, shown_figure

_ORDER = ("worse", "better", "undecided", "same")


class Opening:
    def __init__(self, lineup: Lineup) -> None:
        self._lineup, self._matrix = lineup, lineup.matrix or {}
        # The runs whose gates, notes and state matter. A baseline's were read in its own time.
        self._judged = lineup.subjects if lineup.is_comparison else lineup.runs

    @property
    def headline(self) -> Line:
        if self._matrix:
            best = f"{self._lineup.runs[0].name} has the best score."
            tone = "chosen" if self._matrix.get("recommended") else ""
            return Line(self._matrix.get("recommendation", best), tone=tone)
        if len(self.verdicts) == 1:
            return self.verdicts[0]
        if self.verdicts:
            return self._tally()
        if self.troubles:
            return Line("The run is incomplete.", tone="fail")
        return Line(faults.headline(self._lineup.subjects[0]))

    @cached_property
    def verdicts(self) -> list[Line]:
        """The worst first."""
        lines = [
            Line(
                own["sentence"],
                self._lineup.where(run, task),
                self._lineup.link("scores", run, task),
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
    def rivals_gates(self) -> list[Line]:
        """Those that failed in a sweep, if another variant could be recommended."""
        rivals = self._lineup.runs if self._matrix.get("recommended") else ()
        return [
            self._gate(run, gate)
            for run in rivals
            for gate in run.results["gates"]
            if not gate["holds"]
        ]

    @property
    def other_gates(self) -> list[Line]:
        return [self._gate(run, gate) for run, gate in self._gates if gate["holds"]]

    @property
    def other_gates_text(self) -> str:
        counts = Counter(gate["status"] for _, gate in self._gates if gate["holds"])
        if len(self._gates) == counts["pass"]:
            return "Every gate holds" + f" for {self._gates[0][0].name}" * bool(self.rivals_gates)
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        return f"Other gates: {tally}" if self.failed_gates else f"No gate failed: {tally}"

    @property
    def cautions(self) -> list[Line]:
        """One that holds for several tasks is given once."""
        places = defaultdict[str, list[str]](list)
        for run, task, verdict in self._verdicts:
            for text in verdict["cautions"]:
                if not (self.drops and text.startswith("other scores are worse")):
                    places[text].append(self._lineup.where(run, task))
        every = len(self._verdicts)
        lines = [Line(text, "; ".join(own) * (len(own) < every)) for text, own in places.items()]
        texts = list(self._matrix.get("cautions", ()))
        if self._lineup.is_comparison:
            warnings = (text for own in self._lineup.candidates for text in own.warnings)
            texts += [text for text in warnings if text.endswith("has this task")]
            texts += filter(None, [self._lineup.problem])
        return [*map(Line, dict.fromkeys(texts)), *lines]

    @property
    def notes(self) -> list[Line]:
        texts = (text for run in self._judged for text in run.results["notes"])
        return list(map(Line, dict.fromkeys(texts)))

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
        for run, task in self._lineup.subject_tasks if not (self.verdicts or self._matrix) else ():
            sheet = run.sheets[task]
            column = ranked_by(sheet).column
            if shown := shown_figure(sheet, column):
                detail = f"95% interval {shown['interval']}. {meaning_of(sheet, column)}"
                link = self._lineup.link("scores", run, task)
                lines.append(
                    Line(
                        column.label, self._lineup.where(run, task), link, "", shown["text"], detail
                    )
                )
        return lines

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
        runs = self._lineup.subjects if self._matrix.get("recommended") else self._judged
        return [(run, gate) for run in runs for gate in run.results["gates"]]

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

    def _gate(self, run: Run[Sample], gate: Json) -> Line:
        where = self._lineup.where(run, gate["task"], is_named=len(self._judged) > 1)
        missed_by, reason, link = "", gate["reason"], None
        if gate["status"] == "fail" and gate["value"] is not None:
            missed_by = f"missed by {figure(abs(gate['value'] - gate['limit']))}:"
        if gate["check"] in ("min", "max") and gate["value"] is not None:
            reason = f"the score is {reason}"
        slices = [
            {"field": field, "slice": value} for field, value in (gate["slice"] or {}).items()
        ]
        if len(slices) <= 1:  # the table of samples filters by one field at a time
            state = {"score": gate["score"], "sort": "worst"} | (slices[0] if slices else {})
            link = self._lineup.link("samples", run, gate["task"], **state)
        return Line(gate_name(gate), where, link, gate["status"], missed_by, reason)

    def _drop(self, run: Run[Sample], row: Difference) -> Line:
        link = self._lineup.link("samples", run, row.task, score=row.label, show="worse")
        value = f"{figure(row.baseline)} → {figure(row.candidate)}"
        return Line(row.label, self._lineup.where(run, row.task), link, "worse", value)

"""Checks a judge's scores against people's labels."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np

from harness.analysis.examples import example_lines, in_random_third, served_as_examples
from harness.analysis.judge_verdict import (
    JudgeComparison,
    Labelled,
    Word,
    compare_judges,
    judge_verdict,
)
from harness.analysis.labels import (
    fingerprint,
    is_preference,
    judge_scores,
    random_sample,
    read_labels,
)
from harness.analysis.sheet import Column, Mask, Sheet
from harness.analysis.stats.calibration import MIN_ON_EACH_SIDE, agreement, best_cut, corrected_mean
from harness.analysis.stats.estimates import Estimate, Floats, Groups, estimate
from harness.analysis.stats.paired import TIE
from harness.analysis.stored import Run
from harness.core.arguments import argument, on_command_line
from harness.core.console import collected_notes, note
from harness.core.display import Block, Bullets, Displayable, Quote, Table
from harness.core.errors import JobError
from harness.core.figures import figure, interval
from harness.core.metrics import Scale
from harness.core.records import Sample

_WORST = 5
_OUTCOMES = ("wins", "ties", "loses")
_MIN_GROUPS = 10  # with fewer, the judge's weight is mostly noise


@dataclass(frozen=True)
class Statistic:
    """Either part is None if there are too few labels for it."""

    value: float | None
    ci95: tuple[float, float] | None


@dataclass(frozen=True)
class Disagreement:
    id: str
    run: int
    query: str
    answer: str | None
    judge: float
    label: float
    reason: str | None
    comment: str | None = None


@dataclass(frozen=True)
class Confusion:
    """Counts of labels. A sample passes on the better side of the threshold."""

    both_pass: int
    only_people_pass: int
    only_judge_passes: int
    both_fail: int


@dataclass(frozen=True)
class BestThreshold:
    """The cut of the judge's scores with the highest balanced accuracy, and that of the cut in use."""

    value: float
    balanced_accuracy: float
    balanced_accuracy_now: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Calibration(Displayable):
    """What `calibrate` returns, and `harness calibrate --json` prints."""

    task: str
    metric: str
    score: str
    scored: int
    labels: int
    random_labels: int
    threshold: float
    agreement: dict[str, Statistic]
    judge_mean: Statistic
    label_mean: Statistic
    corrected_mean: Statistic
    disagreements: tuple[Disagreement, ...]
    verdict: Word
    sentence: str
    leniency: Statistic
    confusion: Confusion
    outcomes: tuple[tuple[int, ...], ...] | None
    best_threshold: BestThreshold | None
    examples_left_out: int
    comparison: JudgeComparison | None

    def _opening(self) -> Iterator[str | Table]:
        """What the run's report shows too."""
        yield self.sentence
        if self.comparison:
            yield self.comparison.sentence
        if count := self.examples_left_out:
            yield f"Left out, since they were set aside as examples for the judge: {count:,} labels."
        if self.outcomes:
            rows = [
                [f"people: {outcome}", *(f"{count:,}" for count in counts)]
                for outcome, counts in zip(_OUTCOMES, self.outcomes, strict=True)
            ]
            yield Table(["the new answer", *(f"judge: {outcome}" for outcome in _OUTCOMES)], rows)
        else:
            cells = [f"{count:,}" for count in astuple(self.confusion)]
            yield Table(
                [f"threshold {self.threshold:g}", "judge passes", "judge fails"],
                [["people pass", *cells[:2]], ["people fail", *cells[2:]]],
            )
        if (best := self.best_threshold) and self.verdict != "chance":
            if best.value == self.threshold:
                yield f"The best threshold is the one in use, {best.value:g}."
            else:
                yield (
                    f"The best threshold is {best.value:g}: on these labels it takes the balanced "
                    f"accuracy from {best.balanced_accuracy_now:.0%} to {best.balanced_accuracy:.0%}."
                )

    def _blocks(self, quote: Quote) -> Iterator[Block]:
        yield from self._opening()
        means = {
            f"the judge, on {self.scored:,} samples": self.judge_mean,
            f"{self.random_labels:,} random labels alone": self.label_mean,
            "corrected, from both": self.corrected_mean,
        }
        yield _table(f"agreement on {self.labels:,} labels", self.agreement)
        yield _table(f"mean of {self.score}", means)
        worst = [
            f"{quote(case.id, 70)}: judge {case.judge:.3g}, label {case.label:g}. {quote(case.query, 70)}"
            + (f"\n    {quote(case.reason, 200)}" if case.reason else "")
            + (f"\n    comment: {quote(case.comment, 200)}" if case.comment else "")
            for case in self.disagreements
        ]
        if worst:
            yield Bullets("Worst disagreements:", worst)


class LabelledRun:
    """A score of a run with people's labels, less every sample that served a judge as an example.

    `cut` divides the scale into two classes; by default it is the middle. `baseline` has another
    judge's scores for the same texts.
    """

    def __init__(
        self,
        sheet: Sheet[Sample],
        column: Column,
        path: Path,
        cut: float | None,
        baseline: Run[Sample] | None = None,
    ) -> None:
        self._sheet, self._column, self._baseline = sheet, column, baseline
        with collected_notes():  # so that a note about many labels is made once
            self._every_label = labels = read_labels(path, sheet, column)
            served, self._set_aside = self._examples()
            self._labels = {row: label for row, label in labels.items() if not served[row]}
            self._left_out = len(labels) - len(self._labels)
            if not self._labels:
                raise JobError(
                    f"every label in {path} is for one of the judge's examples; label more samples"
                )
            by_judge = judge_scores(sheet, column)
            unasked = np.isnan(by_judge) & ~np.isnan(sheet.scored(column))
            if unasked.any():
                note(
                    "pairs with the same answer never reached the judge, so they are left out of "
                    f"every figure here, the means too ({unasked.sum():,})"
                )
            self._labels = {row: label for row, label in self._labels.items() if not unasked[row]}
            self._scores = np.where(served, np.nan, by_judge)
            scored = [row for row in self._labels if not np.isnan(self._scores[row])]
            if not scored:
                raise JobError(f"no labelled sample has a score for {column.label} from the judge")
            if count := len(self._labels) - len(scored):
                note(
                    f"labels for samples that the judge skipped or failed are left out ({count:,})"
                )
        self._rows = np.array(scored, dtype=np.intp)
        truth, scale = self._truth(self._rows), replace(column.scale, total="mean")
        if (ties := is_preference(column)) and cut is not None:
            raise JobError(
                f"a preference is a win, a tie or a loss; leave out {argument('threshold')}"
            )
        cut = _checked_cut(cut, scale, truth)
        self._found = Labelled(self._scores[scored], truth, sheet.groups[scored], scale, cut, ties)

    def calibration(self) -> Calibration:
        found, column = self._found, self._column
        if too_few := found.fewest_on_a_side < MIN_ON_EACH_SIDE:
            sides = f"each side of {found.cut:g}"
            note(f"intervals on agreement need {MIN_ON_EACH_SIDE} labels on {sides}")
        measures = agreement(found.scores, found.labels, found.groups, found.cut, found.ties)
        leniency = found.leniency()
        verdict, sentence = judge_verdict(found, measures["auroc"], leniency)
        drawn = random_sample(self._sheet, column, self._labels, self._set_aside)
        judged, alone, corrected = self._means(np.array(drawn, dtype=np.intp))
        best = None if too_few or found.ties else best_cut(found.scores, found.labels, found.cut)
        by_judge, by_people = found.passes(found.scores), found.passes(found.labels)
        counts = np.bincount(2 * ~by_people + ~by_judge, minlength=4).tolist()
        return Calibration(
            task=self._sheet.name,
            metric=column.metric,
            score=column.key,
            scored=int((~np.isnan(self._scores)).sum()),
            labels=len(self._rows),
            random_labels=len(drawn),
            threshold=found.cut,
            agreement={name: _statistic(measure) for name, measure in measures.items()},
            judge_mean=_statistic(judged),
            label_mean=_statistic(alone),
            corrected_mean=_statistic(corrected),
            disagreements=tuple(map(self._disagreement, self._worst_first()[:_WORST])),
            verdict=verdict,
            sentence=sentence,
            leniency=_statistic(leniency),
            confusion=Confusion(*counts),
            outcomes=_outcomes(found) if found.ties else None,
            best_threshold=best and BestThreshold(*best, found.accuracy.value or 0),
            examples_left_out=self._left_out,
            comparison=self._compared(self._baseline) if self._baseline else None,
        )

    def example_lines(self) -> tuple[Iterator[str], int, int]:
        return example_lines(self._sheet, self._column, self._every_label, self._found.cut)

    def _examples(self) -> tuple[Mask, Mask]:
        """The samples that served either judge, and those among them that were picked at random."""
        sheet = self._sheet
        sheets = [sheet, *([self._baseline.task(sheet.name)] if self._baseline else [])]
        metrics = [own.record["metrics"].get(self._column.metric, {}) for own in sheets]
        examples = [example for metric in metrics for example in metric.get("examples", ())]
        served = served_as_examples(sheet, examples)
        set_aside = served_as_examples(sheet, [own for own in examples if own["set_aside"]])
        set_aside &= in_random_third(sheet)  # a row that was added by hand may claim it too
        if (served & ~set_aside).any():
            note(
                "the examples were not set aside at random; if they are a judge's errors, the "
                "labels that are left flatter it. `harness calibrate --examples` picks them fairly"
            )
        return served, set_aside

    def _truth(self, rows: Groups) -> Floats:
        return np.array([self._labels[row].value for row in rows])

    def _means(self, drawn: Groups) -> tuple[Estimate, Estimate, Estimate]:
        """By the judge, by the random labels, and by both."""
        scored, scale, groups = ~np.isnan(self._scores), self._found.scale, self._sheet.groups
        scores, truth = self._scores[scored], self._truth(drawn)
        judged = estimate(scores, groups[scored], scale)
        if len(set(groups[drawn])) < _MIN_GROUPS:
            draw = "--draw" if on_command_line.get() else "`harness calibrate --draw`"
            needed = f"labels on {_MIN_GROUPS} or more groups"
            note(f"a corrected mean needs {needed} drawn by {draw} or `harness label`")
            return judged, Estimate(), Estimate()
        among_scored = (np.cumsum(scored) - 1)[drawn]
        corrected = corrected_mean(scores, groups[scored], among_scored, truth, scale)
        return judged, estimate(truth, groups[drawn], scale), corrected

    def _compared(self, baseline: Run[Sample]) -> JudgeComparison:
        other, label = baseline.task(self._sheet.name), self._column.label
        if not (column := other.find(self._column)):
            raise JobError(f"{baseline.name} has no {label} on the same scale")
        texts = [fingerprint(sample, column) for sample in other.rows]
        by_text = dict(zip(texts, other.scored(column), strict=True))
        labelled = [fingerprint(self._sheet.rows[row], self._column) for row in self._rows]
        before = np.array([by_text.get(text, np.nan) for text in labelled])
        both, found = ~np.isnan(before), self._found
        if not both.any():
            raise JobError(
                f"{baseline.name} has no score for the texts that were labelled; two judges must "
                "score the same answers, as with `harness score`"
            )
        if count := int((~both).sum()):
            note(
                f"labels whose texts {baseline.name} has no score for are not compared ({count:,})"
            )
        new = replace(
            found, scores=found.scores[both], labels=found.labels[both], groups=found.groups[both]
        )
        return compare_judges(replace(new, scores=before[both]), new, baseline.name)

    def _worst_first(self) -> list[int]:
        gaps = np.abs(self._found.scores - self._found.labels)
        widest = np.argsort(-gaps, kind="stable")
        return [int(row) for row in self._rows[widest[gaps[widest] > TIE]]]

    def _disagreement(self, row: int) -> Disagreement:
        sample, label = self._sheet.rows[row], self._labels[row]
        score = sample.scores[self._column.metric]
        about = sample.id, sample.run, sample.query, sample.answer
        judge = score.values[self._column.key]
        return Disagreement(*about, judge, float(label.value), score.reason, label.comment or None)


def _checked_cut(cut: float | None, scale: Scale, truth: Floats) -> float:
    if cut is None:
        bounded = math.isfinite(scale.high - scale.low)
        cut = (scale.low + scale.high) / 2 if bounded else float(truth.min() + truth.max()) / 2
    if not scale.low < cut <= scale.high:
        ends = f"{scale.low:g} to {scale.high:g}"
        raise JobError(f"{argument('threshold')} must be inside the scale, {ends}")
    return cut


def _outcomes(found: Labelled) -> tuple[tuple[int, ...], ...]:
    """Wins, ties and losses: by people in the rows, and by the judge in the columns."""
    people, judge = (np.sign(values - found.cut) for values in (found.labels, found.scores))
    return tuple(
        tuple(int(((people == row) & (judge == column)).sum()) for column in (1, 0, -1))
        for row in (1, 0, -1)
    )


def _statistic(found: Estimate) -> Statistic:
    return Statistic(found.value, found.ci95)


def _table(heading: str, statistics: dict[str, Statistic]) -> Table:
    rows = [[name, figure(found.value), interval(found.ci95)] for name, found in statistics.items()]
    return Table([heading, "value", "95% interval"], rows)

"""What people's labels say of a judge, or of two, in a word and a sentence."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.analysis.stats.calibration import (
    MIN_ON_EACH_SIDE,
    classifier,
    fewest_on_a_side,
    two_sided_accuracy,
)
from harness.analysis.stats.estimates import Estimate, Floats, Groups
from harness.analysis.stats.paired import ALPHA, largest_change, paired
from harness.core.figures import p_value
from harness.core.metrics import Scale

Word = Literal["chance", "lenient", "strict", "noisy", "undecided", "fit"]
_FIT = 0.8  # the balanced accuracy that a judge must be proven to have
_TOLERATED = 0.05  # of the scale: a smaller lean is not the first thing to say


@dataclass(frozen=True)
class Labelled:
    """The samples that have both a score and a label, and where the scale is cut in two."""

    scores: Floats
    labels: Floats
    groups: Groups
    scale: Scale
    cut: float
    ties: bool = False  # a value at the cut is a tie, and on neither side

    @property
    def agrees(self) -> Floats:
        classes = classifier(self.labels, self.cut, self.ties)
        agrees: Floats = (classes(self.scores) == classes(self.labels)).astype(np.float64)
        return agrees

    @property
    def accuracy(self) -> Estimate:
        return two_sided_accuracy(self.scores, self.labels, self.groups, self.cut, self.ties)

    @property
    def fewest_on_a_side(self) -> int:
        return fewest_on_a_side(self.labels, self.cut, self.ties)

    def passes(self, values: Floats) -> np.ndarray:
        if self.ties:
            return values > self.cut
        return values >= self.cut if self.scale.higher_is_better else values < self.cut

    def leniency(self) -> Estimate:
        """How much better the judge rates than people. Against yes and no, its scores are cut too."""
        scale, scores = self.scale, self.scores
        if not self.ties and np.isin(self.labels, (scale.low, scale.high)).all():
            scores = np.where(scores >= self.cut, scale.high, scale.low)
        worse, better = (self.labels, scores) if scale.higher_is_better else (scores, self.labels)
        test = paired(worse, better, self.groups, scale)
        return Estimate(test.value, ci95=test.ci95)


@dataclass(frozen=True)
class JudgeComparison:
    """Of the share of labels that each judge agrees with: this run's minus the baseline's."""

    verdict: Literal["better", "worse", "undecided"]
    sentence: str
    n: int
    baseline: float
    candidate: float
    difference: float
    ci95: tuple[float, float] | None
    p_value: float
    wins: int
    losses: int


def judge_verdict(found: Labelled, auroc: Estimate, leniency: Estimate) -> tuple[Word, str]:
    count, enough = len(found.labels), found.fewest_on_a_side >= MIN_ON_EACH_SIDE
    low, high = auroc.ci95 or (auroc.value or 0,) * 2
    if enough and low <= 0.5:
        start = f"The judge is no better than chance on these {count:,} labels"
        if high < 0.5:
            return "chance", f"{start}: it says their opposite. Were yes and no swapped?"
        return "chance", (
            f"{start}: it ranks a good sample over a bad one {auroc.value:.0%} of the time, "
            "and a coin 50%. Do not gate on it."
        )
    lean, ends = leniency.value or 0, leniency.ci95 or (0, 0)
    if ends[0] * ends[1] > 0 and abs(lean) >= _TOLERATED * largest_change(
        found.scale, found.labels
    ):
        return _leaning(found, lean, sorted(map(abs, ends)))
    accuracy = found.accuracy
    if not enough or not accuracy.ci95:
        good = int(found.passes(found.labels).sum())
        seen = f"pass {good:,} and fail {count - good:,}"
        if found.ties:
            seen = f"count {good:,} as wins and {(found.labels < found.cut).sum():,} as losses"
        return "undecided", (
            f"Too few labels for a verdict: people {seen}, and it "
            f"takes {MIN_ON_EACH_SIDE} of each. Label more before you gate on this judge."
        )
    low, high = accuracy.ci95
    kinds = "each outcome" if found.ties else "good and bad samples"
    right = (
        f"with {kinds} weighted alike, it is right on {accuracy.value:.0%} "
        f"({low:.0%} to {high:.0%})"
    )
    if low >= _FIT:
        return "fit", f"The judge is fit to gate on: {right}."
    if high < _FIT:
        return "noisy", f"The judge is better than chance, but too often wrong to gate on: {right}."
    return "undecided", (
        f"The judge is better than chance, but not yet shown fit to gate on: {right}, and fit "
        f"takes at least {_FIT:.0%}. Label more samples to find out."
    )


def _leaning(found: Labelled, lean: float, ends: list[float]) -> tuple[Word, str]:
    word: Word = "lenient" if lean > 0 else "strict"
    sentence = f"The judge is {word} by {abs(lean):.2f} ({ends[0]:.2f} to {ends[1]:.2f})"
    if found.ties:
        return (
            word,
            f"{sentence}: it favours the {'new' if lean > 0 else 'old'} answer more than people do.",
        )
    does, people_do = ("passes", "fail") if lean > 0 else ("fails", "pass")
    at_risk = found.passes(found.labels) != (lean > 0)
    if wrong := int((found.passes(found.scores)[at_risk] == (lean > 0)).sum()):
        sentence += (
            f": it {does} {wrong:,} of the {at_risk.sum():,} samples that people {people_do}"
        )
    return word, f"{sentence}."


def compare_judges(old: Labelled, new: Labelled, name: str) -> JudgeComparison:
    """Both have the same samples. `name` is the baseline's."""
    before, after = old.agrees, new.agrees
    test = paired(before, after, new.groups, Scale(0, 1))
    wins, losses = int((after > before).sum()), int((after < before).sum())
    verdict: Literal["better", "worse", "undecided"] = "undecided"
    start, caution = f"The labels cannot tell this judge from that of {name}", ""
    if test.p_value < ALPHA:
        # Where nearly all labels are good, a judge gains on them by merely passing everything.
        if ((new.accuracy.value or 0) - (old.accuracy.value or 0)) * test.value < 0:
            start = f"This judge errs on other samples than that of {name}"
            caution = " With good and bad samples weighted alike, the order is reversed."
        else:
            verdict = "better" if test.value > 0 else "worse"
            start = f"This judge is {verdict} than that of {name}"
    shares = float(before.mean()), float(after.mean())
    sentence = (
        f"{start}: it agrees with {shares[1]:.0%} of {len(after):,} labels, against {shares[0]:.0%} "
        f"({wins:,} put right, {losses:,} made wrong, p {p_value(test.p_value)}).{caution}"
    )
    return JudgeComparison(
        verdict, sentence, len(after), *shares, test.value, test.ci95, test.p_value, wins, losses
    )

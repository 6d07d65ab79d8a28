"""The difference between two systems on the same queries: its interval, and a paired test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from harness.metrics import Scale
from harness.stats.estimates import (
    QUANTILES,
    TAIL,
    Floats,
    Groups,
    Interval,
    by_group,
    estimate,
    is_below,
    renumbered,
    standard_error,
    typical,
)

ALPHA = 2 * TAIL
TIE = 1e-9  # a smaller difference is rounding
_POWER = 0.8
# The usual rule: from this many observations on, Student's t holds for skewed data too.
_ENOUGH_FOR_T = 40


@dataclass(frozen=True)
class Difference:
    """Candidate minus baseline. The interval excludes zero when `p_value` is below 0.05."""

    value: float
    ci95: Interval | None = None
    p_value: float = 1.0
    stderr: float | None = None
    freedom: int = 1

    def detectable(self, comparisons: int) -> float | None:
        """The smallest true difference that would be found 80% of the time."""
        factor = stdtrit(self.freedom, 1 - TAIL / comparisons) + stdtrit(self.freedom, _POWER)
        return self.stderr and float(factor * self.stderr)


def paired(baseline: Floats, candidate: Floats, groups: Groups, scale: Scale) -> Difference:
    """The arrays hold one value for each query that both systems scored."""
    groups = renumbered(groups)
    if scale.total not in ("mean", "sum"):
        return _from_both_intervals(baseline, candidate, groups, scale)
    width = scale.high - scale.low
    reach = width if math.isfinite(width) else max(float(np.abs(baseline).max()), 1)
    changes = candidate - baseline
    mean = guarded_mean(changes, groups, np.abs(changes) > TIE, reach)
    times = len(changes) if scale.total == "sum" else 1
    return replace(
        mean,
        value=mean.value * times,
        ci95=mean.ci95 and (max(mean.ci95[0], -width) * times, min(mean.ci95[1], width) * times),
        stderr=mean.stderr and mean.stderr * times,
    )


def guarded_mean(
    changes: Floats, groups: Groups, moved: np.ndarray, reach: float, known_stderr: float = 0
) -> Difference:
    """Student's t over groups, widened when few of them moved.

    It then also allows for two more groups, that move as far as any did, one each way. On zeros and
    ones that is Bonett and Price's interval. With hardly any move to go by, they move up to `reach`.
    """
    sums, sizes = by_group(changes, groups)
    if len(sums) < 2:
        return Difference(float(changes.mean()))
    plain = _student(sums, sizes, known_stderr)
    groups_moved = int(np.count_nonzero(np.bincount(groups, moved)))
    if groups_moved >= _ENOUGH_FOR_T and (plain.stderr or 0) > TIE:
        return plain
    size = typical(sizes)
    step = max(float(np.abs(sums).max()), size * reach * 2 / max(groups_moved, 2))
    wider = _student(np.append(sums, [step, -step]), np.append(sizes, [size, size]), known_stderr)
    ends = [*(plain.ci95 or ()), *(wider.ci95 or ())]
    return replace(
        plain,
        ci95=(min(ends), max(ends)),
        p_value=max(plain.p_value, wider.p_value),
        stderr=max(plain.stderr or 0, wider.stderr or 0),
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false finding among them stays at 5%."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(float(it), 1.0) for it in adjusted]


def _student(sums: Floats, sizes: Floats, known_stderr: float) -> Difference:
    mean, freedom = math.fsum(sums) / float(sizes.sum()), len(sums) - 1
    stderr = math.hypot(standard_error(sums, sizes), known_stderr)
    margin = float(stdtrit(freedom, 1 - TAIL)) * stderr
    return Difference(
        mean, (mean - margin, mean + margin), _p(mean, stderr, freedom), stderr, freedom
    )


def _p(difference: float, stderr: float, freedom: int) -> float:
    if abs(difference) <= TIE:
        return 1.0
    return float(2 * stdtr(freedom, -abs(difference) / stderr)) if stderr else 0.0


def _from_both_intervals(
    baseline: Floats, candidate: Floats, groups: Groups, scale: Scale
) -> Difference:
    """For quantiles and geometric means: Zou and Donner's MOVER joins the two sides' intervals."""
    before, after = estimate(baseline, groups, scale), estimate(candidate, groups, scale)
    old, new = before.value or 0.0, after.value or 0.0
    if not (before.ci95 and after.ci95 and groups.any()):
        return Difference(new - old)
    correlation = _correlation(baseline, candidate, groups, scale)

    def margin(one: float, other: float) -> float:
        return math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    down = margin(new - after.ci95[0], before.ci95[1] - old)
    up = margin(after.ci95[1] - new, old - before.ci95[0])
    freedom = int(groups.max())
    stderr = (down if new > old else up) / float(stdtrit(freedom, 1 - TAIL))
    interval = (new - old - down, new - old + up)
    return Difference(new - old, interval, _p(new - old, stderr, freedom), stderr, freedom)


def _correlation(baseline: Floats, candidate: Floats, groups: Groups, scale: Scale) -> float:
    """Of the two figures, from what each group adds to them."""

    def influence(values: Floats) -> Floats:
        level = QUANTILES.get(scale.total)
        parts = is_below(values, level) if level else np.log(values)
        return by_group(parts - parts.mean(), groups)[0]

    old, new = influence(baseline), influence(candidate)
    # The two added groups disagree, so that a few that happen to agree do not make it 1.
    spare = float(np.abs([old, new]).max()) ** 2
    spread = math.sqrt((old @ old + spare) * (new @ new + spare))
    return float(old @ new / spread) if spread else 0.0

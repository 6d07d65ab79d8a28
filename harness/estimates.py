"""A task's figure from its samples' values, with a 95% interval.

Samples of one group, such as the repeats of a query, count as one unit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

from harness.metrics import Scale

Floats = NDArray[np.float64]
Groups = NDArray[np.intp]
Interval = tuple[float, float]
_TAIL = 0.025
_QUANTILES = {"p50": 0.5, "p95": 0.95}


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    stddev: float | None = None
    stderr: float | None = None
    ci95: Interval | None = None


def estimate(numbers: Sequence[float], group_names: Sequence[str], scale: Scale) -> Estimate:
    if not numbers:
        return Estimate()
    values = np.array(numbers, dtype=np.float64)
    numbering: dict[str, int] = {}
    groups = np.array([numbering.setdefault(name, len(numbering)) for name in group_names])
    match scale.total:
        case "mean":
            result = _mean(values, groups, scale.low, scale.high)
        case "sum":
            mean, count = _mean(values, groups, scale.low, scale.high), len(values)
            interval = mean.ci95 and (mean.ci95[0] * count, mean.ci95[1] * count)
            result = Estimate(
                math.fsum(values), None, mean.stderr and mean.stderr * count, interval
            )
        case "geometric":
            logs = _mean(np.log(values), groups, math.log(scale.low), math.log(scale.high))
            value = math.exp(logs.value or 0)
            interval = logs.ci95 and (math.exp(logs.ci95[0]), math.exp(logs.ci95[1]))
            result = Estimate(value, None, logs.stderr and logs.stderr * value, interval)
        case _:
            result = _quantile(values, groups, _QUANTILES[scale.total])
    return replace(result, stddev=float(values.std(ddof=1)) if len(values) > 1 else None)


def _mean(values: Floats, groups: Groups, low: float, high: float) -> Estimate:
    mean = math.fsum(values) / len(values)
    count = int(groups.max()) + 1
    stderr = None
    if count > 1:
        residuals = np.bincount(groups, values - mean)
        stderr = math.sqrt(count / (count - 1) * float(residuals @ residuals)) / len(values)
    if math.isfinite(high - low):
        shares = (values - low) / (high - low)
        ends = (
            low + (high - low) * _lower_bound(shares, groups),
            high - (high - low) * _lower_bound(1 - shares, groups),
        )
    elif stderr is None:
        return Estimate(mean)
    else:
        margin = float(stdtrit(count - 1, 1 - _TAIL)) * stderr
        ends = (max(mean - margin, low), min(mean + margin, high))
    return Estimate(mean, None, stderr, (min(ends[0], mean), max(ends[1], mean)))


def _lower_bound(shares: Floats, groups: Groups) -> float:
    """Gaffke's bound for a mean of values in [0, 1], by a beta distribution of equal moments.

    It allows for one more group, of the worst possible values, so it does not collapse when all
    values are equal. On zeros and ones it is exactly the Clopper-Pearson bound.
    """
    sums, sizes = np.bincount(groups, shares), np.bincount(groups).astype(np.float64)
    sums, sizes = np.append(sums, 0), np.append(sizes, sizes @ sizes / sizes.sum())
    mean = sums.sum() / sizes.sum()
    residuals = (sums - mean * sizes) / sizes.sum()
    variance = residuals @ residuals * len(sums) / (len(sums) + 1)
    if variance <= 0:
        return 0.0
    weight = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * weight, (1 - mean) * weight, _TAIL))


def _quantile(values: Floats, groups: Groups, level: float) -> Estimate:
    """Woodruff's interval: that of the share of values below the quantile, mapped back to values."""
    value = float(np.quantile(values, level))
    if not groups.any():
        return Estimate(value)
    ranks = np.argsort(np.argsort(values, kind="stable"))
    below = (ranks < level * len(values)).astype(np.float64)
    shares = (_lower_bound(below, groups), 1 - _lower_bound(1 - below, groups))
    low, high = (
        np.quantile(values, shares[0], method="lower"),
        np.quantile(values, shares[1], method="higher"),
    )
    return Estimate(value, ci95=(min(float(low), value), max(float(high), value)))

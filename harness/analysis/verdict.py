"""A task's verdict against its baseline, as one sentence."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.analysis.decision import Decision, is_negligible
from harness.analysis.pairing import Paired
from harness.core.figures import roughly

_MOST_DECIMALS = 4


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What `results.yml` has under `verdicts.<task>`. `cautions` are to be read with the sentence."""

    verdict: Decision
    sentence: str
    score: str
    difference: float | None = None
    ci95: tuple[float, float] | None = None
    n: int = 0
    stopped_early: bool = False
    cautions: tuple[str, ...] = ()


def sentence(
    pair: Paired,
    decision: Decision,
    *,
    margin: float | None,
    cause: str,
    stopped_at: float | None,
    comparisons: int,
) -> str:
    """`stopped_at` is the level of a run that stopped early. `cause` says which settings changed."""
    test, shown, count = pair.difference, number_format(pair), len(pair.rows)
    before, after = shown(pair.baseline), shown(pair.candidate)
    verb = ("rose" if test.value > 0 else "fell") if decision in ("better", "worse") else "went"
    change = f"{verb} from {before} to {after}" if before != after else f"stayed at {after}"
    evidence = [f"{count:,} {'query' if count == 1 else 'queries'}"]
    if test.ci95 and test.freedom + 1 < count:
        evidence[0] += f" in {test.freedom + 1:,} groups"
    if test.ci95:
        evidence.insert(0, signed_ends(pair))
    if stopped_at:
        evidence.append(f"stopped early, so a {1 - stopped_at:.1%} interval")
    label = pair.column.label
    if pair.is_relative:
        label, change = pair.column.metric, f"is {after}, where {before} is a tie"
    text = f"{decision.capitalize()}: {label} {change} ({', '.join(evidence)})"
    if decision == "same":
        text += f", within the margin of {margin:g}"
    if cause:
        text += f", after {cause}"
    return (
        f"{text}; {_way_out(pair, margin, comparisons)}." if decision == "undecided" else f"{text}."
    )


def _way_out(pair: Paired, margin: float | None, comparisons: int) -> str:
    """Assumes that the true difference is the one seen."""
    if pair.follows_position:
        return "it takes a judge that does not follow position to tell"
    size, side = abs(pair.difference.value), 1 if pair.difference.value > 0 else -1
    is_tiny = is_negligible(pair, margin)
    to_show_it = None if is_tiny else pair.queries_needed(size, -side, comparisons)
    to_bound_it = pair.queries_needed(margin - size, side) if margin else None
    if needed := [count for count in (to_show_it, to_bound_it) if count]:
        more = min(needed) - len(pair.rows)
        return f"about {roughly(more)} more {'query' if more == 1 else 'queries'} would settle it"
    if not (ends := pair.difference.ci95):
        return "it takes more queries or conversations to tell"
    if margin or not is_tiny:
        return "it would take many more queries to tell"
    if not pair.gains.any():
        return "no query's score moved. For the verdict Same, set a margin on the primary score"
    if ends[0] * ends[1] > 0:
        return "that is too small to matter, and with a margin the verdict could be Same"
    # No number of queries finds a difference of zero, but four times as many halve the interval.
    more_queries = roughly(3 * len(pair.rows))
    return f"wins and losses cancel, and about {more_queries} more queries would halve the interval"


def signed_ends(pair: Paired) -> str:
    shown = number_format(pair)
    return " to ".join("+" * (end > 0) + shown(end) for end in pair.difference.ci95 or ())


def number_format(pair: Paired) -> Callable[[float], str]:
    """With as few decimals as show the change, and the side of zero that each end is on."""
    sizes = [abs(value) for value in (pair.difference.value, *(pair.difference.ci95 or ()))]
    smallest = min((size for size in sizes if size >= 10**-_MOST_DECIMALS), default=1)
    decimals = 0 if max(abs(pair.baseline), abs(pair.candidate)) >= 100 else 2
    while 10**-decimals > smallest:
        decimals += 1
    return lambda value: f"{value:z,.{decimals}f}"

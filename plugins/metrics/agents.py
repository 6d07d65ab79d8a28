"""What an agent searched for and called, against the labels. None of these needs a judge."""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from harness import Sample, Scale, Score, Step, metric

_SHARE, _WASTE = Scale(0, 1), Scale(0, 1, higher_is_better=False)
_SEARCH_KEYS = {
    "count": Scale(low=0, higher_is_better=False),
    "repeated": _WASTE,
    "unproductive": _WASTE,
}
_TOOL_KEYS = dict.fromkeys(("f1", "precision", "recall", "in_order"), _SHARE)


# It declares no keys, since the data decides how many hops there are.
@metric(needs=["passages", "qrels"], scale=_SHARE)
def search_recall(sample: Sample) -> Score:
    """The share of the relevant documents that the system found in any of its searches.

    complete: Whether the searches found every relevant document.
    hop_*: The share of this hop's documents that the searches found.
    """
    relevant, found = _relevant(sample), set(sample.found)
    if not relevant:
        return Score.skipped("no document is relevant")
    values = {"recall": len(relevant & found) / len(relevant), "complete": float(relevant <= found)}
    for number, hop in enumerate(sample.hops or (), 1):
        values[f"hop_{number}"] = len(found.intersection(hop)) / len(set(hop))
    effort = f"searches: {len(_searches(sample))}, documents found: {len(found)}"
    reason = f"relevant documents found: {len(relevant & found)} of {len(relevant)} ({effort})"
    return Score(values=values, reason=reason)


@metric(needs=["passages"], keys=_SEARCH_KEYS)
def searches(sample: Sample) -> Score:
    """How many searches the system made, and what share of them found nothing new.

    count: How many searches the system made for a question.
    repeated: The share of the searches that found no new passage.
    unproductive: The share of the searches that found no new relevant document.
    """
    made, relevant = _searches(sample), _relevant(sample)
    values, reason = {"count": float(len(made))}, f"searches: {len(made)}"
    if not made or any(step.passages is None and not step.error for step in made):
        return Score(values=values, reason=reason)
    seen: set[tuple[str, str, str | None]] = set()
    missing, repeated, unproductive = set(relevant), 0, 0
    for step in made:
        # With the text, since some systems number the hits of each search from 1.
        hits = {(hit.doc_id, hit.id, hit.text) for hit in step.passages or ()}
        documents = {hit.doc_id for hit in step.passages or ()}
        repeated += hits <= seen
        unproductive += missing.isdisjoint(documents)
        seen |= hits
        missing -= documents
    values["repeated"] = repeated / len(made)
    reason += f"; with no new passage: {repeated}"
    if relevant:
        values["unproductive"] = unproductive / len(made)
        reason += f"; with no new relevant document: {unproductive}"
    return Score(values=values, reason=reason)


@metric(needs=["steps", "expected_tools"], keys=_TOOL_KEYS)
def tool_calls(sample: Sample) -> Score:
    """How well the system's tool calls, searches included, match the expected calls.

    precision: The share of the system's tool calls that were expected.
    recall: The share of the expected tool calls that the system made.
    in_order: Whether the system made all the expected tool calls, in the expected order.
    """
    from scipy.optimize import linear_sum_assignment

    expected = sample.expected_tools or []
    calls = [step for step in sample.steps or () if step.kind != "model"]
    fits = [[_fits(call, tool.name, tool.arguments) for call in calls] for tool in expected]
    # Not the first that fits: a call may fit two expected ones, and be the only one for the second.
    pairs = zip(*linear_sum_assignment(fits, maximize=True), strict=True) if fits else ()
    matched = {row: column for row, column in pairs if fits[row][column]}
    remaining = iter(range(len(calls)))
    total = len(calls) + len(expected)
    values = {
        "f1": 2 * len(matched) / total if total else 1,
        "precision": len(matched) / len(calls) if calls else float(not expected),
        "recall": len(matched) / len(expected) if expected else 1,
        "in_order": float(all(any(row[column] for column in remaining) for row in fits)),
    }
    details = {
        "missing": [tool.model_dump() for row, tool in enumerate(expected) if row not in matched],
        "unexpected": [
            {"name": call.name, "arguments": call.input}
            for column, call in enumerate(calls)
            if column not in matched.values()
        ],
    }
    reason = f"expected calls made: {len(matched)} of {len(expected)}"
    reason += f"; other calls: {len(calls) - len(matched)}"
    return Score(values=values, reason=reason, details=details)


def _relevant(sample: Sample) -> set[str]:
    return {id for id, grade in sample.qrels.items() if grade > 0}


def _searches(sample: Sample) -> list[Step]:
    """Passages that no step accounts for came from one search."""
    made = [step for step in sample.steps or () if step.kind == "search"]
    if not made and (sample.passages or sample.steps is None):
        return [Step(kind="search", passages=sample.passages)]
    return made


def _fits(call: Step, name: str, arguments: dict[str, Any]) -> bool:
    given: Any = call.input
    if isinstance(given, str):  # as models send them
        with suppress(ValueError):
            given = from_json(given)
    given = given if isinstance(given, dict) else {"query": call.input}  # a search's bare text
    same = (key in given and given[key] == value for key, value in arguments.items())
    return call.name == name and all(same)

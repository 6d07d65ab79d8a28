from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from harness import Metric, Sample, Scale, Score
from harness.judging import Judge, Verdict, gather_all, judged

_CRITERION = (
    "The better answer gives the asker more of what they asked for, and says less that is false "
    "or that the passages do not support."
)
_KEYS = {"preference": Scale(0, 1), "consistent": Scale(0, 1)}
_POINTS_OF_A = {"A": 1.0, "B": 0.0, "tie": 0.5}
_OUTCOMES = {1.0: "wins", 0.5: "ties", 0.0: "loses"}

_Side = tuple[str, list[str]]  # an answer, and the passages that it was written from


def preference(
    *,
    criterion: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = _CRITERION,
    prompts: Path | None = None,
) -> Metric:
    async def ask(judge: Judge, a: _Side, b: _Side) -> Verdict:
        is_shared = a[1] == b[1]
        return await judge.rate(
            "preference",
            tuple(_POINTS_OF_A),
            criterion=criterion,
            passages=a[1] if is_shared else [],
            a_passages=[] if is_shared else a[1],
            b_passages=[] if is_shared else b[1],
            a_answer=a[0],
            b_answer=b[0],
        )

    @judged("preference", needs=("answer", "baseline"), keys=_KEYS)
    async def score(sample: Sample, judge: Judge) -> Score:
        """Whether a judge prefers the answer to the baseline's: 1 is a win, 0.5 a tie, 0 a loss.

        consistent: Whether the judge chose the same when the two answers changed places.
        """
        if not sample.baseline:
            return Score.skipped("there is no baseline with an answer to this query as it is now")
        own = (sample.answer or "").strip(), sample.contexts
        other = sample.baseline.answer.strip(), sample.baseline.contexts
        if own[0] == other[0]:
            return Score(values={"preference": 0.5}, reason="the baseline has the same answer")
        first, second = await gather_all([ask(judge, own, other), ask(judge, other, own)])
        as_a, as_b = _POINTS_OF_A[first.verdict], 1 - _POINTS_OF_A[second.verdict]
        return Score(
            values={"preference": (as_a + as_b) / 2, "consistent": as_a == as_b},
            reason=(
                f"as A it {_OUTCOMES[as_a]}: {first.reason}\n"
                f"as B it {_OUTCOMES[as_b]}: {second.reason}"
            ),
            details={
                "baseline_answer": other[0],
                "baseline_passages": None if own[1] == other[1] else other[1],
                "picks": [first.verdict, second.verdict],
            },
        )

    return replace(score(prompts=prompts), tolerates=("baseline",))

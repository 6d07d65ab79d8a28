from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from harness import JobError, Metric, Sample, Scale, Score
from harness.judging import Judge, judged

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Input = Literal["answer", "contexts", "references"]
_FIVE_LEVELS = {
    1: "it does not meet the criterion at all",
    2: "it meets the criterion in small part",
    3: "it half meets the criterion",
    4: "it mostly meets the criterion",
    5: "it fully meets the criterion",
}


def rubric(
    *,
    criterion: Annotated[_Text, Field(examples=["The answer is polite."])],
    scale: Annotated[dict[int, _Text], Field(min_length=2, max_length=101)] = _FIVE_LEVELS,
    inputs: Annotated[tuple[_Input, ...], Field(min_length=1)] = ("answer",),
    higher_is_better: bool = True,
    prompts: Path | None = None,
) -> Metric:
    if {"answer", "contexts", "references"} <= set(inputs):
        raise JobError(
            "a judge that sees the references credits the passages with what only they say; "
            "give `inputs` either contexts or references beside the answer"
        )
    levels = tuple(sorted(scale))
    extent = Scale(levels[0], levels[-1], higher_is_better)

    @judged("rubric", needs=inputs, scale=extent)
    async def score(sample: Sample, judge: Judge) -> Score:
        """A judge's rating, by a criterion and a scale that the job sets."""
        rated = await judge.rate(
            "rubric",
            levels,
            criterion=criterion,
            levels=[f"{level}: {scale[level]}" for level in levels],
            answers=[sample.answer] if "answer" in inputs else [],
            passages=sample.contexts if "contexts" in inputs else [],
            references=sample.references if "references" in inputs else [],
        )
        reason = f"rated {rated.verdict}: {rated.reason}"
        return Score(values={"rubric": rated.verdict}, reason=reason)

    return score(prompts=prompts)

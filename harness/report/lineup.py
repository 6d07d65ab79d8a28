"""Which runs a page shows, and what each is compared with."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import urlencode

from harness.analysis.baseline_link import baseline_of
from harness.analysis.comparison import Candidate, check_comparable, compare_runs
from harness.analysis.stored import Run, best_first
from harness.analysis.themes import with_themes
from harness.analysis.verdict import Verdict
from harness.core.errors import JobError
from harness.core.records import Json, Sample

# Every pair of these is tested beforehand, so the time grows with the square of this number.
MAX_IN_DETAIL = 20


def address(view: str, **state: object) -> str:
    """A link within the page. page.js reads it."""
    return "#" + urlencode({"view": view, **state})


@dataclass(frozen=True)
class Line:
    """An item of one of the summary's lists."""

    text: str
    where: str = ""  # the run and the task, if the page has several
    link: str | None = None
    tone: str = ""  # a class of style.css, which gives its colour
    value: str = ""
    detail: str = ""
    parts: Sequence["Line"] = ()


@dataclass(frozen=True)
class Lineup:
    """One run, a baseline followed by its candidates, or the variants of a sweep, best first."""

    runs: Sequence[Run[Sample]]
    matrix: Json | None
    calibrations: list[Json]

    @classmethod
    def of(cls, given: Sequence[Run[Sample]], matrix: Json | None) -> "Lineup":
        if not matrix and len(given) == 1 and (baseline := baseline_of(given[0])):
            is_replaced = baseline.name == given[0].name
            given = [replace(baseline, name="the run before") if is_replaced else baseline, *given]
        runs, calibrations, names = [], [], Counter[str]()
        wanted = best_first(matrix) if matrix else [run.name for run in given]
        for name, run, themed in zip(wanted, given, with_themes(given), strict=True):
            names[name] += 1  # an address knows a run by its name
            name += f" ({names[name]})" * (names[name] > 1)
            runs.append(themed if name == run.name else replace(themed, name=name))
            calibrations += [found | {"run": name} for found in run.calibrations()]
        return cls(runs, matrix, calibrations)

    @property
    def is_comparison(self) -> bool:
        return len(self.runs) > 1 and not self.matrix

    @cached_property
    def subjects(self) -> Sequence[Run[Sample]]:
        """The runs that the summary is about."""
        if self.is_comparison:
            return self.runs[1:]
        recommended = (self.matrix or {}).get("recommended")
        return [next((run for run in self.runs if run.name == recommended), self.runs[0])]

    @property
    def subject_tasks(self) -> list[tuple[Run[Sample], str]]:
        return [(run, task) for run in self.subjects for task in run.sheets]

    @cached_property
    def tasks(self) -> list[str]:
        return list(
            dict.fromkeys(task for run in (*self.subjects, *self.runs) for task in run.sheets)
        )

    @cached_property
    def detailed(self) -> list[Run[Sample]]:
        """Those that can be chosen in the views."""
        names = dict.fromkeys(run.name for run in (self.runs[0], self.subjects[0], *self.runs))
        kept = list(names)[:MAX_IN_DETAIL]
        return [run for run in self.runs if run.name in kept]

    @property
    def start(self) -> Json:
        """What the views show until the address says otherwise."""
        run = self.subjects[0].name
        return {
            "run": run,
            "baseline": next((own.name for own in self.runs if own.name != run), ""),
        }

    @cached_property
    def candidates(self) -> list[Candidate]:
        """All other runs against the first, as `harness compare` has them."""
        return self._against(self.runs[0], self.runs)

    @cached_property
    def comparisons(self) -> list[list[Candidate | None]]:
        """`comparisons[baseline][candidate]`, of the runs in detail."""
        rows = []
        for baseline in self.detailed:
            is_first = baseline is self.runs[0]
            found = self.candidates if is_first else self._against(baseline, self.detailed)
            by_name = {candidate.name: candidate for candidate in found}
            rows.append([by_name.get(run.name) for run in self.detailed])
        return rows

    @property
    def problem(self) -> str | None:
        try:
            check_comparable(self.runs[0], self.candidates)
        except JobError as error:
            return str(error)
        return None

    def where(self, run: Run[Sample], task: str, is_named: bool = False) -> str:
        """As much of the two names as a reader needs to tell them from the others."""
        is_named |= len(self.subjects) > 1
        return ", ".join(filter(None, [run.name * is_named, task * (len(self.tasks) > 1)]))

    def link(self, view: str, run: Run[Sample], task: str, **state: str) -> str | None:
        if all(run is not own for own in self.detailed):
            return None
        # What the summary of a sweep says of a variant is not relative to another.
        baseline = self.runs[0].name if self.is_comparison else ""
        pair = {"run": run.name, "baseline": baseline} if len(self.runs) > 1 else {}
        return address(view, task=task, **pair, **state)

    def _against(self, baseline: Run[Sample], runs: Sequence[Run[Sample]]) -> list[Candidate]:
        others = [run for run in runs if run is not baseline]
        candidates = compare_runs(baseline, others, by_slice=len(self.runs) == 2)
        noted = others[0].results.get("baseline") if len(others) == 1 else None
        if not noted or noted["identity"] != baseline.identity:
            return candidates
        # The page must say what the run said, which may have scored an old baseline again.
        verdicts = {task: Verdict(**own) for task, own in others[0].results["verdicts"].items()}
        return [replace(candidates[0], verdicts=verdicts)]

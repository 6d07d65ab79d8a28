"""`report.html`: one file that needs no network. Its figures are computed here, not in the browser."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined

from harness.analysis.diagnosis import CAUSES
from harness.analysis.preference import pair_summary
from harness.analysis.stored import Run
from harness.core import figures
from harness.core.records import Json, Sample
from harness.report import charts, costs, faults
from harness.report.facets import Slices
from harness.report.lineup import Lineup, address
from harness.report.opening import Opening
from harness.report.packing import Blocks, packed
from harness.report.ranking import COST_LEGEND
from harness.report.sample_table import SampleTable
from harness.report.scores import TaskScores, pair_data
from harness.report.summary import (
    chunk_summary,
    feedback_summary,
    unjudged_summary,
    unscored_reasons,
)

_BYTES_FOR_SAMPLES = 21_000_000  # which leaves the page under 25 MB
_SCRIPTS = ("elements", "data", "charts", "scores", "slices", "samples", "marks", "sample", "page")


def page(runs: Sequence[Run[Sample]], matrix: Json | None = None) -> str:
    """With several runs, the first is the baseline. `matrix` is given if they are its variants."""
    lineup, blocks = Lineup.of(runs, matrix), Blocks()
    tasks = [TaskScores(name, lineup.detailed) for name in lineup.tasks]
    for number, candidates in enumerate(lineup.comparisons):
        pairs = [
            own and pair_data(own, run, tasks)
            for run, own in zip(lineup.detailed, candidates, strict=True)
        ]
        blocks.add(f"pairs-{number}", [packed(pairs)])
    budget = _BYTES_FOR_SAMPLES / len(tasks)
    data = {
        "runs": [run.name for run in lineup.detailed],
        "runsLeftOut": len(lineup.runs) - len(lineup.detailed),
        "start": lineup.start,
        "causes": CAUSES,
        "tasks": [_task(number, task, lineup, blocks, budget) for number, task in enumerate(tasks)],
    }
    return filled(
        "page.html",
        [f"{name}.js" for name in _SCRIPTS],
        lineup=lineup,
        opening=Opening(lineup),
        causes=faults.causes(lineup),
        themes=faults.themes(lineup),
        unexplained=faults.unexplained(lineup),
        cost_lines=costs.summary(lineup),
        rankings=costs.rankings(lineup),
        costs={task: costs.tables(task, lineup.runs) for task in lineup.tasks},
        remarks=[
            (run.name, task, _remarks(run, task)) for run in lineup.detailed for task in run.sheets
        ],
        data=data,
        report_style=_asset("report.css"),
        blocks=blocks.in_order(),
    )


def filled(template: str, scripts: Sequence[str], **values: object) -> str:
    """A page with its style and scripts inside, and the hash by which its policy allows those."""
    script = "".join(map(_asset, scripts))
    return (
        _environment()
        .get_template(template)
        .render(
            **values,
            style=_asset("style.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def _task(number: int, task: TaskScores, lineup: Lineup, blocks: Blocks, budget: float) -> Json:
    slices = Slices(task)
    blocks.add(f"{number}-slices", map(packed, slices.figures()))
    table = SampleTable(
        task, [run.diagnoses.get(task.name, []) for run in task.runs], slices.facets
    )
    for kind, parts in table.pack(budget).items():
        blocks.add(f"{number}-{kind}", parts)
    return {
        "number": number,
        **task.data(),
        "facets": [facet.data() for facet in slices.facets],
        "histograms": [charts.histogram(column, task.sheets) for column in task.columns],
        "recall": [sheet and charts.recall_curve(sheet) for sheet in task.sheets],
        "tradeoff": charts.quality_and_cost(task)
        if len(lineup.runs) > 2 or lineup.matrix
        else None,
        "leftOut": table.left_out,
        "slicesLeftOut": slices.left_out,
    }


def _remarks(run: Run[Sample], task: str) -> list[str]:
    """What is to be read with a task's scores."""
    record = run.sheets[task].record
    unscored = [
        f"{', '.join(metrics)}: {count:,} {state}: {reason}"
        for (state, count, reason), metrics in unscored_reasons(record).items()
    ]
    others = [summary(record) for summary in (unjudged_summary, pair_summary, chunk_summary)]
    return list(filter(None, [*unscored, feedback_summary(run.results, task), *others]))


def _asset(name: str) -> str:
    return (files("harness.templates") / "report" / name).read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        optimized=False,  # it takes longer than it saves in one rendering
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        figure=figures.figure, interval=figures.interval, n="{:,.0f}".format, brief="{:,.4g}".format
    )
    environment.filters["name_parts"] = re.compile(r"(?<=[_.,=/])(?![\d\s])").split
    environment.policies["json.dumps_kwargs"] = {}  # unsorted, since the causes have an order
    environment.globals |= {"address": address, "COST_LEGEND": COST_LEGEND}
    return environment

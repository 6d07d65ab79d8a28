"""What the page and the plot hold. `real/test_report_page.py` uses the page."""

import random
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from report_page import Page
from support import job, judges, model, questions, samples_file, says, valued

from harness.analysis.cost import running_1000
from harness.analysis.stored import read_run
from harness.report import facets, lineup, page
from harness.report.charts import histogram, recall_curve


def test_recall_against_depth_is_trec_evals(run):
    pick = random.Random(0)
    rows = [
        {
            "id": n,
            "qrels": {str(it): pick.randint(0, 2) for it in pick.sample(range(20), 5)} | {"0": 1},
            "passages": [{"id": it} for it in pick.sample(range(20), 10)],
        }
        for n in range(20)
    ]
    outcome = run(job(samples_file(rows), [f"retriever_recall_{k}" for k in (1, 2, 3, 5, 10)]))
    points = recall_curve(read_run(Path("out")).task(None))
    assert len(points) == 5
    for point in points:
        assert point["value"] == pytest.approx(outcome.value(f"retriever_recall_{point['depth']}"))


def test_a_histogram_counts_each_scored_sample_once(run):
    run(valued([0, 0.3, 0.7, 0.75, 1, "skip"]))
    sheet = read_run(Path("out")).task(None)
    assert histogram(sheet.columns[0], [sheet])["counts"] == [[1, 0, 0, 1, 0, 0, 0, 2, 0, 1]]


def test_every_metadata_field_is_a_slice_but_for_ids(run):
    def row(n):
        return {"metadata": {"odd": n % 2 == 1, "length": n, "uuid": f"u{n}", "same": "x"}}

    run(valued([n % 2 for n in range(41)], rows=row))
    written = Page()
    assert [facet["field"] for facet in written.task["facets"]] == ["odd", "length", "value"]
    assert written.task["facets"][1]["values"][:2] == ["0 ≤ x ≤ 10", "10 < x ≤ 20"]
    odd, length = (written.block(f"0-slices-{field}")[0]["figures"][0] for field in (0, 1))
    assert [shown["text"] for shown in odd] == ["0.0000", "1.0000"]
    assert [shown["scored"] for shown in length] == [11, 10, 10, 10]


def test_too_many_slices_are_cut_down_and_the_page_says_so(run, monkeypatch):
    monkeypatch.setattr(facets, "_MAX_FIGURES", 3)
    run(valued([0, 1] * 3, rows=lambda n: {"metadata": {"third": n % 3}}))
    assert [facet["field"] for facet in Page().task["facets"]] == ["third"]
    assert "only 1 of 2 fields are shown" in Page().task["slicesLeftOut"]


def test_a_page_that_would_be_too_large_says_what_it_left_out(run, monkeypatch):
    monkeypatch.setattr(page, "_BYTES_FOR_SAMPLES", 100_000)
    noise = random.Random(0).randbytes

    def row(n):
        return {"answer": noise(200).hex(), "passages": [{"id": "p", "text": noise(2000).hex()}]}

    run(valued([n / 300 for n in range(300)], rows=row))
    written = Page()
    assert sum(map(len, written.texts("[id^=block-0-]:not([id*=slices])"))) <= 100_000
    assert "worst of 300 samples" in written.task["leftOut"][0]
    assert "Passages are cut at" in " ".join(written.task["leftOut"])
    assert written.block("0-keys-0")[0] == "q0"


def test_runs_that_cannot_be_compared_still_get_a_page(saved, command):
    saved("a", valued([1, 0]))
    other = valued(
        ["skip"], ["returns", "answer_length"], rows=lambda n: {"query": "?", "answer": "a"}
    )
    other["tasks"]["u"] = other["tasks"]["t"]
    saved("b", other)
    assert command("report", "a", "b").code == 0
    assert "share no scored query" in Path("report.html").read_text()
    written = Page("report.html")
    sides = zip(*(map(bool, written.block(f"0-index-{run}-0")) for run in (0, 1)), strict=True)
    assert sorted(sides) == [(False, True), (True, False), (True, False)]


def test_a_run_is_shown_beside_its_baseline_while_that_is_there(saved, run, command):
    saved("main", valued([1] * 30))
    changed = valued([0] * 30, gates={"returns": {"max_drop": 0.25}})
    outcome = run(changed, "--baseline", "main", code=1)
    sentence = outcome.results["verdicts"]["t"]["sentence"]
    assert (Page().data["runs"], Page().texts("#summary h1")) == (["main", "out"], [sentence])
    assert "returns max_drop 0.25 missed by 0.7500" in Page().texts(".failed-gates li")[0]
    Path("elsewhere").mkdir()
    for name in ("main", "out"):
        shutil.move(name, "elsewhere")
    command("report", "elsewhere/out")
    assert Page("report.html").data["runs"] == ["elsewhere/main", "elsewhere/out"]
    shutil.rmtree("elsewhere/main")
    saved("elsewhere/main", valued([0.5] * 30))
    command("report", "elsewhere/out")
    alone = Page("report.html")
    assert (alone.data["runs"], alone.texts("#summary h1")) == (["elsewhere/out"], [sentence])
    assert "not set → 0.25" in " ".join(alone.texts(".changes li"))


def test_a_run_that_replaces_its_baseline_still_shows_it(run):
    run(valued([0, 0]))
    run(valued([1, 1]), "--baseline", "out")
    assert Page().data["runs"] == ["the run before", "out"]
    assert [shown["value"] for shown in Page().task["columns"][0]["figures"]] == [0, 1]


def test_a_baseline_that_was_not_redacted_stays_out_of_the_page(saved, run):
    logged = valued([1, 0], rows=lambda n: {"answer": "Write to desk@example.com"})
    saved("main", logged)
    run(logged | {"redact": ["email"]}, "--baseline", "main")
    assert Page().data["runs"] == ["out"]


def test_the_headline_names_a_drop_that_the_deciding_score_hides(saved, command):
    for name, answer in (("a", "yes"), ("b", "no")):
        both = valued(
            [1] * 30,
            ["returns", "exact_match"],
            lambda n, answer=answer: {"answer": answer, "references": ["yes"]},
        )
        both["tasks"]["u"] = both["tasks"]["t"]
        saved(name, both)
    command("report", "a", "b")
    written = Page("report.html")
    assert written.texts("#summary h1") == [
        "Undecided in both tasks, but 2 other scores are worse."
    ]
    assert written.texts(".drops small") == ["t · 1.0000 → 0.0000", "u · 1.0000 → 0.0000"]


def test_a_score_says_what_it_means_also_in_a_run_of_the_first_release(run, command):
    Path("explained.py").write_text(
        "import harness\n\n@harness.metric()\ndef size(sample):\n"
        '    """How long it is.\n\n    in_*: Counted in this unit.\n    """\n'
        '    return {"all": 1, "in_words": 2}\n'
    )
    run(job(questions(2), {"size": {"type": "explained.py:size"}}))
    meanings = [column["meaning"] for column in Page().task["columns"]]
    assert meanings == [
        "How long it is. Higher is better.",
        "Counted in this unit. Higher is better.",
    ]
    old = next((Path(__file__).parents[1] / "formats/1").rglob("results.yml")).parent
    assert command("report", str(old)).code == 0
    assert all(len(column["meaning"]) > 30 for column in Page("report.html").task["columns"])


def test_a_sweep_gives_the_cost_of_running_apart_from_that_of_judging(run, server, monkeypatch):
    monkeypatch.setattr(lineup, "MAX_IN_DETAIL", 2)
    usage = {"prompt_tokens": 100, "completion_tokens": 0}
    server.script = lambda call: (
        None if call.schema else says(call.body["model"]) | {"usage": usage}
    )
    prices = {
        name: {"input": price, "output": 0} for name, price in (("a", 10), ("b", 20), ("c", 30))
    }
    swept = job(
        questions(4), ["exact_match", "answered"], task=judges(server), target=model(server, "a"),
        prices=prices | {"sim": {"call": 0.5}}, matrix={"target.api_endpoint.model_id": list(prices)},
    )  # fmt: skip
    run(swept)
    cached = run(swept)
    # 1,000 queries of 100 tokens at $10 a million, and 4 calls of the judge at $0.50.
    assert "$1.00" in cached.stdout and "$3.00" in cached.stdout
    written = Page()
    assert written.texts(".ranking [data-label^='to run']") == ["$1.00", "$2.00", "$3.00"]
    assert written.texts(".ranking [data-label='to judge']") == ["$2.00"] * 3
    assert written.texts(".task-cost > table [data-label^=paid]") == ["nothing"] * 3
    assert len(written.texts(".ranking a")) == 2
    assert "2 of the 3 runs can be chosen here" in written.texts("#choice")[0]


def test_two_tasks_that_share_their_calls_each_have_the_whole_cost(run, server):
    twice = job(questions(4), ["exact_match"], target=model(server), prices={"sim": {"call": 0.5}})
    twice["tasks"]["u"] = twice["tasks"]["t"]
    outcome = run(twice)
    assert (len(server.calls), outcome.results["usage"]["total"]["uncached"]["calls"]) == (4, 4)
    assert "u: generation" not in outcome.stdout
    assert Page().texts(".task-cost > table [data-label='in all']") == ["$2.00", "$2.00"]
    assert Page().texts(".cost dd") == ["$500.00", "$2.00"]  # for 1,000 queries, and paid


@pytest.mark.parametrize(("searched_all", "dollars"), [(True, 3), (False, 12)])
def test_a_stage_is_paid_by_the_queries_that_it_ran_on(run, searched_all, dollars):
    """Two queries, each answered twice, of a dataset of twenty."""
    run(
        job(
            samples_file([{"id": id, "run": n, "answer": "a"} for id in "ab" for n in (1, 2)]),
            ["answer_length"],
        )
    )
    sheet = read_run(Path("out")).task(None)
    sheet.record["stopped_early"] = {"of": 20, "searched_all": searched_all}
    tokens = {"prompt_tokens": 0, "completion_tokens": 0}
    stages = [
        {"task": "t", "stage": name, "uncached": tokens | {"estimated_cost_usd": cost}}
        for name, cost in {"search": 0.02, "generation": 0.008, "judge": 5}.items()
    ]
    assert running_1000({"stages": stages, "unmetered": []}, [sheet])["cost_usd"] == dollars


def test_plots(saved, command):
    saved("$a$", valued([1, 0.5], ["returns", "harm"]))
    saved("b", valued(["skip", "skip"]))
    assert command("plot", "$a$", "b").code == 0
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
    assert (
        command("plot", "$a$", "b", "--metrics", "harm", "returns", "--output", "p.svg").code == 0
    )
    words = set(ElementTree.parse("p.svg").getroot().itertext())
    assert {"$a$", "harm (lower is better)", "returns", "0.7500", "not scored"} <= words
    assert "ends in .png or .svg" in command("plot", "b", "--output", "p.gif").stderr
    assert "has no metric 'rouge'" in command("plot", "b", "--metrics", "rouge").stderr

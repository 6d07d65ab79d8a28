"""`load`, `compare` and `calibrate`, and how their results are shown."""

import dataclasses
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from manual import ROOT
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from support import job, samples_file, valued

import harness
from harness import JobError, calibrate, compare, evaluate, load, run_eval
from harness.core.redaction import remember

STORED = ROOT / "tests/formats/1/stored"
BEFORE = np.random.default_rng(0).uniform(0.3, 0.7, 60)
AFTER = BEFORE + np.random.default_rng(1).uniform(-0.2, 0.3, 60)


def scored(values, metrics=("returns",), **fields):
    rows = [
        {"id": f"q{n}", "query": f"question {n}", "metadata": {"value": value, "odd": n % 2}}
        for n, value in enumerate(values)
    ]
    return evaluate([row | fields for row in rows], [*metrics])


def labels_file(labels):
    lines = [f"q{n},{label}\n" for n, label in labels.items()]
    Path("labels.csv").write_text("".join(["id,label\n", *lines]))
    return "labels.csv"


def as_json(value):
    return json.loads(json.dumps(dataclasses.asdict(value)))


def cells(result):
    page = ElementTree.fromstring(result._repr_html_())
    return [[cell.text for cell in row] for row in page.iter("tr")]


@pytest.fixture
def matrix():
    @harness.metric()
    def times(sample, *, factor: int = 1):
        return sample.metadata["value"] * factor

    rows = [{"id": f"q{n}", "query": "Why?", "metadata": {"value": n}} for n in range(1, 4)]
    varied = {"tasks.t.metrics.times.params.factor": [1, 3]}
    return run_eval(job(samples_file(rows), [times], matrix=varied), "out")


def test_a_run_of_the_first_release_loads_compares_and_calibrates():
    results = load(STORED)
    f1 = [2 * 2 / (20 + 2), 2 * 3 / (20 + 3)]  # words in common, over those of answer and reference
    assert results.complete and [sample.id for sample in results.samples] == ["q1", "q2"]
    assert results.figure("token_f1").value == pytest.approx(np.mean(f1))
    assert results.to_pandas()["token_f1"].tolist() == pytest.approx(f1)
    assert cells(results)[1] == ["token_f1", "0.2213", "0.0580 to 0.8321", "2", "0", "0"]
    same = compare(results, str(STORED)).difference("token_f1")
    assert (same.difference, same.n, same.verdict) == (0, 2, "undecided")
    worst, _ = calibrate(STORED, "token_f1", labels_file({1: "yes", 2: "no"})).disagreements
    assert (worst.id, worst.judge, worst.label) == ("q1", pytest.approx(f1[0]), 1)


def test_a_matrix_loads_and_stands_for_its_variants_best_first(matrix):
    loaded = load("out")
    assert loaded.records() == matrix.records()
    assert loaded.figure("times", variant="factor=3").value == 6
    for source in (matrix, loaded, "out"):
        [row] = compare(source).differences
        assert (row.baseline, row.candidate, row.losses) == (6, 2, 3)
    assert calibrate("out", "times", labels_file({1: 1, 2: 3}), variant="factor=3").scored == 3


def test_a_figure_that_cannot_be_chosen_is_refused_in_the_first_releases_words(matrix):
    with pytest.raises(JobError, match=r"^there are several variants; pass variant= one of \S+, "):
        matrix.figure("times")
    with pytest.raises(JobError, match=r"^there is no task 'other'; choose from samples$"):
        scored([1]).figure("returns", task="other")


def test_printed_results_name_each_score_as_figure_takes_it():
    assert repr(scored([0.5], ["harm"])).splitlines()[2].split()[:2] == ["harm", "0.5000"]


def test_results_in_memory_are_compared_by_a_paired_test():
    comparison = compare(*(scored(values, ["returns", "harm"]) for values in (BEFORE, AFTER)))
    test, found = stats.ttest_rel(AFTER, BEFORE), comparison.difference("returns")
    assert (comparison.baseline, found.run, found.verdict) == ("baseline", "candidate", "better")
    assert found.ci95 == pytest.approx(tuple(test.confidence_interval()))
    assert (found.p_value, found.p_adjusted) == pytest.approx((test.pvalue, 2 * test.pvalue))
    assert found.largest_losses[0].id == f"q{(AFTER - BEFORE).argmin()}"
    assert comparison.to_pandas()["verdict"].tolist() == ["better", "worse"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.verdict = "worse"


def test_candidates_scores_and_slices_can_be_chosen():
    runs = [scored(values, ["returns", "harm"]) for values in (BEFORE, BEFORE, AFTER)]
    comparison = compare(*runs, metrics="harm", slices=["odd"])
    assert [row.slice for row in comparison.differences] == [None, {"odd": "0"}, {"odd": "1"}] * 2
    assert comparison.differences[-1].difference == pytest.approx((AFTER - BEFORE)[1::2].mean())
    assert comparison.difference("harm.harm", run="candidate 2").n == 60
    with pytest.raises(JobError, match="pass run='candidate 1' or 'candidate 2'"):
        comparison.difference("harm")
    with pytest.raises(JobError, match="has no score 'returns'"):
        comparison.difference("returns", run="candidate 1")


def test_runs_that_were_written_to_one_folder_are_told_apart():
    runs = [run_eval(valued([value] * 3), "out") for value in (0, 0.25, 1)]
    assert compare(*runs).difference("returns", run="candidate 1").difference == 0.25


def test_agreement_is_that_of_scikit_learn():
    truth = (AFTER > 0.5) * 1
    found = calibrate(
        scored(BEFORE), "returns", labels_file(dict(enumerate(truth))), threshold=0.45
    )
    assert found.agreement["kappa"].value == pytest.approx(cohen_kappa_score(truth, BEFORE >= 0.45))
    assert found.judge_mean.value == pytest.approx(BEFORE.mean())
    assert found.corrected_mean.value is None  # the labels were not drawn at random


def test_the_commands_print_what_the_functions_return(saved, command, few_resamples):
    saved("a", valued(BEFORE.tolist()))
    saved("b", valued(AFTER.tolist()))
    comparison = compare("a", load("b"))
    assert command("compare", "a", "b").stdout == f"{comparison}\n"
    rows = json.loads(command("compare", "a", "b", "--json").stdout)
    assert rows == [as_json(row) for row in comparison.differences]
    calibration = calibrate("a", "returns", labels_file(dict(enumerate(AFTER))))
    words = ("calibrate", "a", "--metric", "returns", "--labels", "labels.csv")
    assert command(*words).stdout == f"{calibration}\n"
    assert json.loads(command(*words, "--json").stdout) == as_json(calibration)


def test_errors_name_arguments_in_python_and_flags_on_the_command_line(command, capsys):
    written = valued([0, 1])
    written["tasks"]["u"] = written["tasks"]["t"]
    run_eval(written, "out")
    labels = labels_file({0: 0, 1: 1})
    words = ("calibrate", "out", "--metric", "returns", "--labels", labels)
    assert "out has several tasks; pass --task t or u" in command(*words).stderr
    assert "--threshold must be" in command(*words, "--task", "t", "--threshold", "7").stderr
    for message, call in {
        "pass task='t' or 'u'": lambda: calibrate("out", "returns", labels),
        "threshold= must be": lambda: calibrate("out", "returns", labels, task="t", threshold=7),
        "name the output_dir= of": lambda: load("nowhere"),
        "pass a candidate": lambda: compare("out"),
        "Results or an output folder, not a list": lambda: compare("out", ["out"]),
        "expected a file, not a dict": lambda: calibrate("out", "returns", {}, task="t"),
    }.items():
        with pytest.raises(JobError, match=message):
            call()


def test_users_text_is_escaped_and_no_part_of_a_key_is_shown():
    key, markup = "sk-" + "0123456789" * 10, "<img src=x> & "
    remember(key)

    @harness.metric()
    def odd(sample):
        if sample.id == "q2":
            raise ValueError(markup + key)
        return harness.Score(values={markup: sample.metadata["value"]}, reason=markup + key * 3)

    before, after = (scored([value] * 3, [odd], query=markup + key) for value in (0, 1))
    for result in (after, compare(before, after), calibrate(after, "odd", labels_file({0: 0}))):
        page = ElementTree.fromstring(result._repr_html_())
        assert page.find(".//img") is None
        for shown in ("".join(page.itertext()), repr(result)):
            assert f"{markup}***" in shown and "sk-0" not in shown


def test_a_plain_import_is_light_and_reaches_every_public_name():
    code = """
import sys, harness
print(harness.__version__, "load" in dir(harness), {"numpy", "pydantic"} & set(sys.modules))
assert harness.files and harness.judging and harness.testing and harness.text
assert all(hasattr(harness, name) for name in dir(harness))
print(*(getattr(harness, name).__module__ for name in ("load", "compare", "calibrate")))
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    modules = "harness.api.results harness.api.comparison harness.api.calibration"
    assert printed.stdout.splitlines() == [f"{version} True set()", modules], printed.stderr


def test_the_manual_shows_what_its_examples_print(command, server, capsys):
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    page = page.replace("http://localhost:8000/v1", server.url)
    command("init", "demo")
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(snippet, names)
    printed, outputs = capsys.readouterr().out, re.findall(r"```console\n(.*?)```", page, re.DOTALL)
    assert outputs and all(output in printed for output in outputs), printed

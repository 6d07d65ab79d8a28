"""`harness themes`, with an embedder on loopback that knows three subjects."""

import json
from pathlib import Path

import numpy as np
import pytest
from report_page import Page
from support import refuses, says, valued

import harness
from harness.analysis.sheet import SampleSummary, Sheet
from harness.analysis.theme_scores import scored_themes

SUBJECTS = ("refund", "parcel", "password")
IDS = {subject: [f"q{n}" for n in range(place, 90, 3)] for place, subject in enumerate(SUBJECTS)}


def asked(n):
    return {"query": f"What about my {SUBJECTS[n % 3]} {n}?"}


def failing(subject, rows=asked, **options):
    return valued([float(SUBJECTS[n % 3] != subject) for n in range(90)], rows=rows, **options)


def embeddings(call):
    if "input" in call.body:
        vectors = [
            [*(float(it in text) for it in SUBJECTS), len(text) / 1000]
            for text in call.body["input"]
        ]
        return {"data": [{"index": n, "embedding": it} for n, it in enumerate(vectors)]}
    return None


@pytest.fixture
def themes(command, server):
    server.script = embeddings

    def find(folder="out", *options, code=0):
        embedder = ("--embedder", "sim", "--embedder_url", server.url)
        outcome = command("themes", folder, *embedder, "--count", "3", *options)
        assert outcome.code == code, outcome.stderr
        return json.loads(outcome.stdout) if "--json" in options else outcome

    return find


def slices_in(report):
    return {facet["field"]: facet["values"] for facet in Page(report).task["facets"]}


def test_the_failing_subject_comes_first_and_the_run_stays_as_it_was(run, themes, server):
    run(failing("parcel"))
    stored = {it: it.read_bytes() for it in Path("out").rglob("*.*") if it.suffix != ".html"}
    assert themes().stdout.startswith(
        'Look first at "parcel": returns is 0.0000 on its 30 questions and 1.0000 on the rest.\n'
    )
    calls, found = len(server.calls), themes("out", "--json")
    assert len(server.calls) == calls  # the vectors come from the cache
    assert {it["name"]: it["ids"] for it in found} == IDS
    assert [it["worse"] for it in found] == [True, False, False]
    assert found[0]["ci95"] == pytest.approx([0, 1 - 0.025 ** (1 / 30)])  # Clopper and Pearson's
    assert slices_in("out/report.html")["theme"] == sorted(SUBJECTS)
    assert Page().texts(".themes a") == Page().block("0-slices-0")[0]["worse"] == ["parcel"]
    assert stored == {it: it.read_bytes() for it in stored}


def test_a_theme_that_is_surely_worse_comes_before_a_lower_one_that_may_be_chance(run, themes):
    values = [(1, float(n % 4 == 0), 0 if n == 2 else "skip")[n % 3] for n in range(90)]
    run(valued(values, rows=asked))
    found = [(it["name"], it["scored"], it["worse"]) for it in themes("out", "--json")]
    assert found == [("parcel", 30, True), ("password", 1, False), ("refund", 30, False)]


def test_where_lower_is_better_the_highest_is_worst(run, themes):
    run(failing("parcel", metrics=["harm"]))
    found = themes("out", "--json")
    assert [(it["value"], it["worse"]) for it in found] == [(1, True), (1, True), (0, False)]


def test_one_bad_conversation_does_not_make_a_theme_worse(run, themes):
    run(failing("parcel", lambda n: asked(n) | {"group": "one" if n % 3 == 1 else f"g{n}"}))
    assert themes().stdout.startswith("No theme is worse than the rest")


@pytest.mark.parametrize(("turns", "chance"), [(1, 0.97), (6, 0.6)])
def test_without_a_fault_few_runs_have_a_worse_theme(turns, chance):
    """The turns of a conversation share their theme and their score."""
    rows = [
        SampleSummary(str(n), 0, str(n // turns), str(n), [], [], None, {}, [], {}, {})
        for n in range(240)
    ]
    scale = {"range": [0, 1], "higher_is_better": True, "total": "mean"}
    sheet = Sheet("t", {"metrics": {"m": {"keys": {"m": scale}, "unscored": "exclude"}}}, rows)
    column, random, alarms = sheet.columns[0], np.random.default_rng(0), 0
    questions = {str(k): [str(n) for n in range(24 * k, 24 * k + 24)] for k in range(10)}
    for _ in range(40):
        values = np.repeat(random.random(240 // turns) < chance, turns).astype(float)
        found = scored_themes(sheet.with_values({column: values}), column, questions)
        alarms += any(theme.worse for theme in found)
    assert alarms <= 2


def test_one_runs_themes_slice_both_runs(saved, themes, command):
    def with_own_field(n):
        return asked(n) | {"metadata": {"theme": "dark" if n % 2 else "light"}}

    saved("old", failing(None, with_own_field, slices=["theme"]))
    saved("new", failing("refund", with_own_field, slices=["theme"]))
    before = json.loads(command("compare", "old", "new", "--json").stdout)
    themes("old")
    after = json.loads(command("compare", "old", "new", "--json").stdout)
    assert after[: len(before)] == before
    assert {
        it["slice"]["found_theme"]: (it["n"], it["verdict"]) for it in after[len(before) :]
    } == {
        "parcel": (30, "undecided"),
        "password": (30, "undecided"),
        "refund": (30, "worse"),
    }
    text = command("compare", "old", "new").stdout
    assert "[found_theme=refund]" in text and "Undecided themes: 2." in text
    assert "=parcel]" in command("compare", "new", "old", "--slices", "found_theme").stdout
    command("report", "new", "old")
    assert slices_in("report.html")["found_theme"] == sorted(SUBJECTS)
    old = harness.load("old")
    assert len(harness.compare(old, "new").differences) == len(after)
    assert "found_theme" not in old.samples[0].metadata


def test_after_a_rerun_a_theme_stays_with_its_question_and_not_its_id(run, saved, themes, command):
    def moved(n):
        return asked(n + 1) if n < 60 else {"query": f"Something new {n}"}

    def sizes():
        rows = json.loads(command("compare", "out", "out", "--json").stdout)
        return {it["slice"]["theme"]: (it["n"], it["candidate"]) for it in rows if it["slice"]}

    run(failing("refund"))
    themes()
    run(failing("refund", moved))  # the ids that fail now ask about parcels
    assert sizes() == {
        "parcel": (20, 0),
        "password": (20, 1),
        "refund": (20, 1),
        "(none)": (30, pytest.approx(2 / 3)),
    }
    run(failing("refund", None))
    assert sizes() == {}


def test_a_chat_model_names_the_themes_and_a_failed_name_loses_nothing(run, themes, server):
    def script(call):
        named = refuses(400) if "refund" in call.prompt else says({"name": "Help\nwanted"})
        return embeddings(call) or named

    run(failing("parcel"))
    server.script = script
    options = ("--model", "sim", "--url", server.url)
    assert "1 of 3 themes are named by their own words" in themes("out", *options).stderr
    assert slices_in("out/report.html")["theme"] == ["Help wanted", "Help wanted (2)", "refund"]


def test_words_are_found_in_a_script_without_spaces(run, themes, server):
    subjects = ("退款", "包裹", "密码")

    def script(call):
        for own, english in zip(subjects, SUBJECTS, strict=True):
            call.body["input"] = [text.replace(own, english) for text in call.body["input"]]
        return embeddings(call)

    run(failing("parcel", lambda n: {"query": f"请问，{subjects[n % 3]} {n}"}))
    server.script = script
    assert {it["name"] for it in themes("out", "--json")} == set(subjects)


def test_what_cannot_be_done_is_refused_and_nothing_is_lost(run, themes, server):
    run(failing("parcel"))
    assert "90 different questions" in themes("out", "--count", "91", code=2).stderr
    assert "did you mean 'returns'" in themes("out", "--metric", "return", code=2).stderr
    assert "--url needs --model" in themes("out", "--url", server.url, code=2).stderr
    server.script = lambda call: refuses(400)
    assert "could not be embedded" in themes(code=2).stderr
    own = Path("out/t/question-themes.json")
    own.write_text("mine")
    assert "move or delete it" in themes(code=2).stderr
    assert own.read_text() == "mine"

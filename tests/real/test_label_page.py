"""The page for labelling, in headless Chromium."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import MARKUP, job, judges, questions, samples_file, valued

pytestmark = pytest.mark.needs("chromium")


def label_page(command, *options, folder="out", metric="returns"):
    outcome = command("label", folder, "--metric", metric, *options)
    assert outcome.code == 0, outcome.stderr
    return "label.html"


def saved_labels(page):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(download.value.suggested_filename)
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_twenty_labels_by_keyboard_survive_a_reload_and_are_accepted(run, command, opened):
    def row(n):
        texts = {"answer": f'={n % 2},"\r\n{MARKUP}', "references": [MARKUP]}
        return texts | {"id": f"-{n}{MARKUP}", "passages": [{"id": "p", "text": MARKUP}]}

    run(valued([n % 2 for n in range(60)], rows=row))
    path = label_page(command, "--draw", "20", "--question", MARKUP)
    page = opened(path, ".card", viewport={"width": 360, "height": 640})
    comment = f'=yes, "no" {MARKUP}'
    page.keyboard.press("ArrowRight")  # no sample can be skipped
    page.keyboard.type(f"c{comment}\n")
    for done in range(20):
        if done == 10:
            page.reload()
        expect(page.get_by_role("status")).to_have_text(f"{done + 1} of 20 · {done} labelled")
        good = page.locator("[data-field=answer] .card").inner_text().startswith("=1")
        page.keyboard.press("y" if good else "n")
    expect(page.locator("#done")).to_be_visible()
    expect(page.locator("[data-field=context] .card")).to_have_text(MARKUP)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert [it["comment"] for it in saved_labels(page)] == [f"'{comment}"] + [""] * 19
    outcome = command("calibrate", "out", "--metric", "returns", "--labels", "labels.csv", "--json")
    found = json.loads(outcome.stdout)
    assert (found["random_labels"], found["agreement"]["kappa"]["value"]) == (20, 1)


def test_a_pair_is_labelled_for_the_runs_own_answer_on_either_side(saved, server, command, opened):
    def answering(answer):
        texts = {"answer": answer, "passages": [{"id": "p", "text": f"of {answer}"}]}
        rows = [{"id": n, "query": f"q{n}"} | texts for n in range(8)]
        return job(samples_file(rows), ["preference"], task=judges(server))

    saved("main", answering("old"))
    saved("branch", answering("new"), "--baseline", "main")
    page = opened(label_page(command, folder="branch", metric="preference"), ".card")
    page.keyboard.type("cWhy.\n")
    keys = []
    for _ in range(8):
        first = page.locator("[data-field=answer_A] .card").inner_text()
        expect(page.locator("[data-field=context_A] .card")).to_have_text(f"of {first}")
        keys.append("a" if first == "new" else "b")
        page.keyboard.press(keys[-1])
    expect(page.locator("[aria-pressed=true]")).to_have_attribute("data-key", keys[-1])
    labels = saved_labels(page)
    assert (set(keys), {row["label"] for row in labels}) == ({"a", "b"}, {"1"})
    assert labels[0]["comment"].endswith(f"was shown as {keys[0].upper()}.)")


def test_progress_belongs_to_one_run_and_score(run, command, opened):
    twice = valued([0, 1] * 5, {"returns": {}, "again": {"type": "returns"}})
    run(twice)
    page = opened(label_page(command, "--draw", "4"), ".card")
    page.keyboard.type("yn")

    def progress(**which):
        label_page(command, **which)
        page.reload()
        return page.get_by_role("status")

    expect(progress(metric="again")).to_have_text("1 of 10 · 0 labelled")
    expect(progress()).to_have_text("3 of 10 · 2 labelled")  # a longer draw goes on
    shutil.copytree("out", "first")
    command("run_eval", "--run_config", "job.yml", "--output_dir", "out")
    expect(progress()).to_have_text("1 of 10 · 0 labelled")
    expect(progress(folder="first")).to_have_text("3 of 10 · 2 labelled")


def test_grades_take_a_key_and_other_scales_a_number(run, server, command, opened):
    scale = {0: "rude", 2: "curt", 4: "kind"}
    metrics = {
        "polite": {"type": "rubric", "params": {"criterion": "It is polite.", "scale": scale}},
        "long": {
            "type": "rubric",
            "params": {"criterion": "Long.", "scale": {0: "no", 50: "very"}},
        },
    }
    run(job(questions(3), metrics, task=judges(server)))
    page = opened(label_page(command, metric="polite"), ".card")
    expect(page.locator("[data-key]")).to_have_text(["0 rude", "2 curt", "4 kind"])
    page.keyboard.type("341")
    page.keyboard.press("ArrowLeft")
    page.keyboard.type("02")
    assert [it["label"] for it in saved_labels(page)] == ["0", "2", ""]
    page = opened(label_page(command, metric="long"), ".card")
    page.keyboard.type("\n37.5\n99\n")
    assert [it["label"] for it in saved_labels(page)] == ["37.5", "", ""]

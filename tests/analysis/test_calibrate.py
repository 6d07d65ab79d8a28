import csv
import json
import re
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from statsmodels.api import OLS, add_constant
from support import valued

from harness import Scale
from harness.analysis.judge_verdict import Labelled, compare_judges, judge_verdict
from harness.analysis.stats.calibration import agreement, corrected_mean

pytestmark = pytest.mark.usefixtures("few_resamples")
CALIBRATE = ("calibrate", "out", "--metric", "returns", "--labels", "labels.csv")
TRUTH = (np.random.default_rng(0).random(400) < 0.5) * 1.0
# It passes every good answer, and every fourth bad one.
LENIENT = np.maximum(TRUTH, np.arange(400) % 4 == 0).tolist()


def answers(n):
    return {"answer": f"=answer {n}, é"}


def rows():
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(filled, **dialect):
    with Path("labels.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, filled[0], **dialect)
        writer.writeheader()
        writer.writerows(filled)


@pytest.fixture
def drawn(run, command):
    run(valued(LENIENT, rows=answers))
    assert "Wrote 100 samples" in command(*CALIBRATE, "--draw", "100").stdout
    return [row | {"label": ["no", "Yes"][int(TRUTH[int(row["id"][1:])])]} for row in rows()]


@pytest.fixture
def calibrated(command):
    def calibrate():
        outcome = command(*CALIBRATE, "--json")
        assert outcome.code == 0, outcome.stderr
        return json.loads(outcome.stdout) | {"notes": outcome.stderr}

    return calibrate


@settings(max_examples=3)
@given(st.integers(0, 100))
def test_agreement_matches_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 4, 80) * 1.0
    judged = np.clip(labels + random.normal(0.3, 0.8, 80), 0, 3)
    found = agreement(judged, labels, np.arange(80), 1.5)
    assert {name: it.value for name, it in found.items()} == pytest.approx(
        {
            "kappa": metrics.cohen_kappa_score(labels, judged.round()),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, judged.round()),
            "auroc": metrics.roc_auc_score(labels >= 1.5, judged),
            "pearson": stats.pearsonr(labels, judged).statistic,
            "spearman": stats.spearmanr(labels, judged).statistic,
        }
    )
    assert all(it.ci95[0] < it.value < it.ci95[1] for it in found.values())


@given(st.integers(0, 100))
def test_the_corrected_mean_is_the_regression_estimate(seed):
    random = np.random.default_rng(seed)
    judged = random.random(500)
    labels = 0.6 * judged[:80] + 0.2 * random.random(80)
    expected = OLS(labels, add_constant(judged[:80])).fit().predict([1, judged.mean()])[0]
    found = corrected_mean(judged, np.arange(500), np.arange(80), labels, Scale(0, 1))
    assert found.value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rate", "accuracy", "jitter"), [(0.7, 0.5, 0), (0.7, 0.97, 0), (0.97, 0, 0.1)]
)
def test_the_corrected_interval_covers_the_truth_with_few_labels(rate, accuracy, jitter):
    random, covered = np.random.default_rng(0), 0
    for _ in range(600):
        truth = random.random(300) < rate
        judged = (truth | (random.random(300) > accuracy)) - jitter * random.random(300)
        found = corrected_mean(judged, np.arange(300), np.arange(30), truth[:30] * 1.0, Scale(0, 1))
        covered += found.ci95[0] <= rate <= found.ci95[1]
    assert covered / 600 >= 0.93


def test_the_sheet_hides_the_judge_and_is_not_overwritten(drawn, command):
    assert {row["label"] for row in rows()} == {""}
    assert not {"returns", "value", "reason"} & rows()[0].keys()
    assert rows()[0]["answer"].startswith("'=answer")
    assert command(*CALIBRATE, "--draw", "5").code == 2


def test_random_labels_correct_a_lenient_judge(drawn, calibrated, command):
    save(drawn)
    found = calibrated()
    judge, alone, corrected = (
        found[f"{it}_mean"]["ci95"] for it in ("judge", "label", "corrected")
    )
    assert corrected[0] < TRUTH.mean() < min(corrected[1], judge[0])
    assert corrected[1] - corrected[0] < alone[1] - alone[0]
    assert {(it["judge"], it["label"]) for it in found["disagreements"]} == {(1, 0)}
    assert "corrected, from both" in command(*CALIBRATE).stdout
    # As a spreadsheet may save it: sorted, with semicolons, and the ids made numbers.
    save(
        [row | {"id": "1E+05"} for row in sorted(drawn, key=lambda it: it["label"])], delimiter=";"
    )
    assert calibrated()["corrected_mean"] == found["corrected_mean"]


def test_only_an_unbroken_draw_corrects_the_mean(drawn, calibrated):
    drawn[40]["label"] = ""
    save(drawn)
    found = calibrated()
    assert (found["labels"], found["random_labels"]) == (99, 40)
    assert f"breaks off at '{drawn[40]['id']}'" in found["notes"]
    save([{"ID": row["id"], "Label": row["label"]} for row in drawn])
    found = calibrated()
    assert (found["labels"], found["corrected_mean"]["value"]) == (99, None)
    assert found["agreement"]["kappa"]["value"] > 0.5


def test_labels_outlive_a_new_judge_but_not_a_new_answer(drawn, run, command, calibrated):
    save(drawn)
    run(valued(TRUTH.tolist(), rows=answers))
    assert calibrated()["agreement"]["kappa"] == {"value": 1, "ci95": None}
    run(valued(LENIENT, rows=lambda n: {"answer": "other"}))
    stale = f"labels.csv:2: the label for '{drawn[0]['id']}' is stale"
    assert stale in command(*CALIBRATE).stderr
    save([{key: row[key] for key in ("id", "label", "answer")} for row in drawn])
    assert stale in command(*CALIBRATE).stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,label\nq0,4", "labels.csv:2: a label is yes, no or a number"),
        ("id,label\nq0,1\nq0,0", "labels.csv:3: 'q0' already has another label"),
        ("id,label\nq9,1", "labels.csv:2: the sample 'q9' is not in this run"),
        ("id,grade\nq0,1", "no row has a value in a column named 'label'"),
    ],
)
def test_wrong_labels_are_refused(run, command, text, expected):
    run(valued([1, 0]))
    Path("labels.csv").write_text(text)
    outcome = command(*CALIBRATE)
    assert (outcome.code, expected in outcome.stderr) == (2, True)


def verdict_on(scores, labels, higher_is_better=True):
    scale = Scale(0, 1, higher_is_better)
    found = Labelled(np.array(scores) * 1.0, labels, np.arange(len(labels)), scale, 0.5)
    auroc = agreement(found.scores, labels, found.groups, 0.5)["auroc"]
    return judge_verdict(found, auroc, found.leniency())


@pytest.mark.parametrize(
    ("scores", "higher_is_better", "word", "says"),
    [
        (np.random.default_rng(1).random(400), True, "chance", "Do not gate on it"),
        (np.ones(400), True, "chance", "50% of the time"),
        (1 - TRUTH, True, "chance", "Were yes and no swapped?"),
        (LENIENT, True, "lenient", f"by {np.mean(LENIENT) - TRUTH.mean():.2f}"),
        (LENIENT, False, "strict", f"fails {sum(LENIENT) - TRUTH.sum():.0f} of the"),
        (abs(TRUTH - (np.arange(400) % 3 == 0)), True, "noisy", "too often wrong"),
        (abs(TRUTH - (np.arange(400) % 6 == 0))[:60], True, "undecided", "Label more"),
        (TRUTH[:12], True, "undecided", "Too few labels"),
        (0.3 + 0.4 * TRUTH, True, "fit", "right on 100%"),
    ],
)
def test_the_verdict(scores, higher_is_better, word, says):
    found, sentence = verdict_on(scores, TRUTH[: len(scores)], higher_is_better)
    assert (found, says in sentence) == (word, True), sentence


def test_the_confusion_matrix_and_the_best_threshold_match_scikit_learn(run, calibrated):
    truth = TRUTH[:80]
    scores = (0.4 + 0.2 * truth + 0.4 * np.random.default_rng(1).random(80)).round(3)
    run(valued(scores.tolist()))
    save([{"id": f"q{n}", "label": label} for n, label in enumerate(truth)])
    found = calibrated()
    matrix = metrics.confusion_matrix(truth, scores >= 0.5, labels=[1, 0])
    assert list(found["confusion"].values()) == matrix.ravel().tolist()
    false, true, _ = metrics.roc_curve(truth, scores)
    best = found["best_threshold"]
    assert best["balanced_accuracy"] == pytest.approx((1 + max(true - false)) / 2)
    at_best = metrics.balanced_accuracy_score(truth, scores >= best["value"])
    assert at_best == pytest.approx(best["balanced_accuracy"])


def test_too_few_labels_give_no_best_threshold(run, command):
    run(valued([0.9, 0.7]))
    save([{"id": "q0", "label": 1}, {"id": "q1", "label": 0}])
    shown = command(*CALIBRATE).stdout
    assert shown.startswith("Too few labels") and "best threshold" not in shown


def test_a_judge_that_passes_everything_does_not_win_on_mostly_good_samples():
    truth = (np.arange(400) % 20 > 0) * 1.0
    useful = Labelled(truth * (np.arange(400) % 5 != 1), truth, np.arange(400), Scale(0, 1), 0.5)
    found = compare_judges(useful, replace(useful, scores=np.ones(400)), "old")
    assert (found.verdict, found.wins, found.losses) == ("undecided", 80, 20)


def test_the_report_has_the_verdict_until_the_next_run(drawn, run, command):
    def stored():
        files = (path for path in Path("out").rglob("*.*") if path.name != "report.html")
        return {path: path.read_bytes() for path in files if "calibrations" not in path.name}

    def reports():
        command("report", "out")
        pages = (Path(name).read_text("utf-8") for name in ("out/report.html", "report.html"))
        return [sentence in unescape(page) and "judge passes" in page for page in pages]

    save(drawn)
    before = stored()
    sentence = command(*CALIBRATE).stdout.partition("\n")[0]
    assert sentence.startswith("The judge is lenient by")
    assert (stored(), reports()) == (before, [True, True])
    (kept,) = Path("out").glob("*calibrations*")
    text = kept.read_text()
    run(valued(LENIENT, rows=answers))
    assert not kept.exists()
    kept.write_text(text)  # as an earlier release would leave it
    assert reports() == [False, False]
    Path("out/report.html").write_text("mine")
    assert "the verdict is not in" in command(*CALIBRATE).stderr
    assert Path("out/report.html").read_text() == "mine"


def test_the_label_page_is_the_same_whatever_the_judge_said(run, command):
    def page(values):
        run(valued(values, rows=answers))
        assert command("label", "out", "--metric", "returns").code == 0
        return re.subn(r"harness-labels-\w+", "", Path("label.html").read_text("utf-8"))

    assert page([0, 1, 0.25]) == page([1, 0.75, 0])
    refusal = command("label", "out", "--metric", "returns", "--output", "job.yml")
    assert "job.yml is not a page for labelling" in refusal.stderr

"""The report of three tasks against a baseline, and of nine variants, in headless Chromium."""

import csv
import json
import os
import re
import subprocess
import sys
from itertools import product

import pytest
import yaml
from manual import ROOT
from playwright.sync_api import expect
from support import Server, judges, model

HANDBOOK = ROOT / "examples/handbook"
TASKS = {"support": 60, "sales": 40, "legal": 30}  # with their numbers of questions
PRICES = {"writer": {"call": 0.002}, "sim": {"call": 0.01}}
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
ROWS = "#samples tbody tr"
# Names each piece of text that overlaps another, leaves the screen, or is a label broken in a word.
LAYOUT_FAULTS = """() => {
  const root = document.querySelector("dialog[open]") ?? document.body;
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), boxes = [], faults = [];
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, range = new Range();
    if (!parent.checkVisibility() || parent.closest("option, #samples tbody th, #sample-id")) continue;
    for (const word of node.data.matchAll(/[A-Za-z0-9]+/g)) {
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const [box, ...rest] = range.getClientRects();
      if (rest.length) faults.push(`broken: ${word[0]}`);
      if (box && (box.left < 0 || box.right > innerWidth)) faults.push(`outside: ${word[0]}`);
      if (box) boxes.push([word[0], box]);
    }
  }
  const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
  boxes.forEach(([word, box], place) => boxes.slice(0, place).forEach(([other, its]) => {
    if (shared(box, its, "left", "right") > 1 && shared(box, its, "top", "bottom") > 3) {
      faults.push(`overlap: ${word}, ${other}`);
    }
  }));
  const wide = [document.documentElement, root].some((own) => own.scrollWidth > own.clientWidth);
  return wide ? [...faults, "scrolls sideways"] : faults;
}"""

pytestmark = pytest.mark.needs("chromium")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A folder with `main`, `branch`, and `sweep`, whose calls were all in the cache."""
    folder, server = tmp_path_factory.mktemp("runs"), Server()
    files = {"path": str(HANDBOOK / "questions.csv"), "corpus": str(HANDBOOK / "documents")}
    metrics = ["evidence_recall", "token_f1", "citations", "rouge", "answered", "latency_ms"]
    tasks = {
        name: {"dataset": files | {"limit": count}, "metrics": metrics, **judges(server)}
        for name, count in TASKS.items()
    }
    tasks["legal"]["gates"] = {"evidence_recall": {"min": 0.75}}
    retriever = {"pipeline": {"type": "bm25", "top_k": 5, "chunking": {"size": 80}}}
    pipeline = {"context_k": 4, "retriever": retriever, "generator": {"type": "chat"}}
    job = {
        "tasks": tasks,
        "pipeline": pipeline,
        "target": model(server, "writer"),
        "prices": PRICES,
    }
    size = "pipeline.retriever.pipeline.chunking.size"
    sweep = job | {
        "tasks": {"sales": tasks["sales"]},
        "matrix": {"pipeline.context_k": [1, 2, 4], size: [20, 40, 80]},
        "prices": PRICES | {"writer": {"input": 5, "output": 15}},
    }

    def run(job, name, *options):
        (folder / "job.yml").write_text(yaml.safe_dump(job, sort_keys=False))
        harness(folder, "run_eval", "--run_config", "job.yml", "--output_dir", name, *options)

    run(job, "main")
    run(job, "branch", "--baseline", "main", "--set", "pipeline.context_k=1", "--set", f"{size}=10")
    for _ in range(2):
        run(sweep, "sweep")
    server.close()
    return folder


def harness(folder, *arguments):
    environment = os.environ | {"HARNESS_CACHE_DIR": str(folder / "cache"), "HARNESS_DEBUG": "1"}
    command = [sys.executable, "-m", "harness", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def rows_of(folder):
    with (folder / "samples.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_first_screen_has_the_verdict_the_change_the_gate_the_causes_and_the_cost(runs, opened):
    page = opened(runs / "branch/report.html", viewport=DESKTOP)
    results = yaml.safe_load((runs / "branch/results.yml").read_text())
    expect(page.get_by_role("heading", level=1)).to_have_text("Worse in all 3 tasks.")
    expect(page.locator(".verdicts li")).to_contain_text(
        [results["verdicts"][task]["sentence"] for task in TASKS]
    )
    short = 0.75 - sum(float(row["evidence_recall"]) for row in rows_of(runs / "branch/legal")) / 30
    expect(page.locator(".failed-gates li")).to_contain_text(
        f"legal · evidence_recall min 0.75 missed by {short:.4f}"
    )
    expect(page.locator(".changes li")).to_contain_text(["context_k4 → 1", "size80 → 10"])
    expect(page.locator(".cost")).to_contain_text("To run 1,000 queries$2.00")
    for part in (".verdicts", ".failed-gates", ".changes", ".causes", ".cost"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    low = [row for row in rows_of(runs / "branch/legal") if row["diagnosis"] == "ranked_too_low"]
    page.locator(".causes li", has_text="ranked below").get_by_role("link", name="legal").click()
    expect(page.get_by_role("status")).to_contain_text(f"of {len(low)}")


def test_keys_fold_into_their_metric_and_each_says_what_it_means(runs, opened):
    page = opened(runs / "main/report.html", at="view=scores")
    shown = page.locator(".score-list tbody th:visible")
    expect(shown).to_have_count(6)
    page.get_by_role("button", name="More: precision, recall").press("Enter")
    expect(shown).to_have_count(8)
    for meaning in page.locator(".score-list tbody th small").all_text_contents():
        assert re.fullmatch(r".{20,}\. (Higher|Lower) is better\.", meaning)
    expect(page.locator(".score-list")).not_to_contain_text("missed_refusal")  # no sample has it
    expect(page.locator(".score-list thead")).not_to_contain_text("Scored")


def test_any_key_sorts_and_filters(runs, opened):
    page = opened(runs / "main/report.html", at="view=samples&task=legal")
    page.locator("#samples [name=score]").select_option("citations.precision")
    values = sorted(float(row["citations.precision"]) for row in rows_of(runs / "main/legal"))
    cells = page.locator(f"{ROWS} .value")
    expect(cells).to_have_text([f"{value:.3f}" for value in values[:25]])
    page.get_by_label("From", exact=True).fill("0.2")
    page.get_by_label("To", exact=True).fill("0.6")
    expect(cells).to_have_text([f"{value:.3f}" for value in values if 0.2 <= value <= 0.6])


def test_a_task_has_its_own_cost_and_a_cached_variant_its_uncached_one(runs, opened):
    page = opened(runs / "main/report.html", at="view=cost")
    running = page.locator(".task-cost > table [data-label='to run these queries']")
    expect(running).to_have_text([f"${count * 0.002:.4f}" for count in TASKS.values()])
    page = opened(runs / "sweep/report.html", at="view=cost")
    expect(page.locator(".task-cost > table [data-label^=paid]")).to_have_text(["nothing"] * 9)
    for cost in page.locator(".task-cost > table [data-label='in all']").all_text_contents():
        assert float(cost.removeprefix("$")) > 40 * 0.01  # at least one call of the judge for each


def test_a_sweep_opens_on_its_ranking_and_names_nine_points(runs, opened):
    page = opened(runs / "sweep/report.html", viewport=DESKTOP)
    matrix = yaml.safe_load((runs / "sweep/matrix.yml").read_text())
    names = [entry["variant"] for entry in matrix["ranking"]["sales"]]
    expect(page.get_by_role("heading", level=1)).to_have_text(matrix["recommendation"])
    expect(page.locator(".ranking tbody th > bdi")).to_have_text(names)
    expect(page.locator(".ranking")).to_be_in_viewport(ratio=1)
    chart = page.locator(".tradeoff")
    expect(chart.locator(".plot b")).to_have_count(9)
    assert sorted(chart.locator(".names > *").all_text_contents()) == sorted(names)
    expect(chart.locator(".names .chosen")).to_have_text(matrix["recommended"])
    expect(chart.locator(".x-title")).to_contain_text("running 1,000 queries")
    expect(chart.locator(".y-title")).to_have_text("evidence_recall (higher is better)")
    for tick in chart.locator(".plot .x, .plot .y").all_text_contents():
        assert re.fullmatch(r"\d(\.\d)?", tick)
    # Each name's line starts at the dot of that name.
    lines = [line.get_attribute("points").split()[0] for line in chart.locator(".leader").all()]
    for name, start in zip(chart.locator(".names > *").all_text_contents(), lines, strict=True):
        x, y = start.split(",-")
        style = chart.locator(f".plot b[title^='{name}:']").get_attribute("style")
        assert style == f"left: {x}%; bottom: {y}%"


def test_any_two_variants_are_compared_as_the_command_does(runs, opened):
    page = opened(runs / "sweep/report.html")
    names = page.locator(".ranking tbody th > bdi").all_text_contents()
    page.get_by_role("link", name=f"Compare {names[8]}", exact=True).click()
    page.get_by_label("Compared with").select_option(names[6])
    others = [f"sweep/{name}" for name in names if name != names[6]]
    rows = json.loads(harness(runs, "compare", f"sweep/{names[6]}", *others, "--json"))
    rows = [row for row in rows if row["run"] == f"sweep/{names[8]}" and row["difference"]]
    assert len(rows) > 8
    for row in rows:
        shown = page.locator(".score-list tr", has=page.get_by_text(row["label"], exact=True))
        expect(shown.locator(".chip")).to_have_text(row["verdict"])
        assert float(
            re.match(r"\S+?\.\d(\d{3})?", shown.locator(".value").text_content())[0]
        ) == pytest.approx(row["difference"], abs=0.06 if abs(row["difference"]) >= 100 else 6e-5)
    page.locator(".score-list").get_by_role("link", name="token_f1").click()
    page.locator(f"{ROWS} a").first.click()
    worst = next(row for row in rows if row["label"] == "token_f1")["largest_losses"][0]
    expect(page.locator("#question")).to_have_text(worst["query"])
    expect(page.locator(".answers .run")).to_have_text([names[6], names[8]])
    expect(page.locator(".answers")).to_be_in_viewport()


def test_both_answers_are_near_each_other_on_a_phone(runs, opened):
    page = opened(runs / "branch/report.html", at="view=samples", viewport=PHONE)
    page.locator(ROWS).first.click()
    expect(page.locator(".answers .answer")).to_have_count(2)
    first, second = (answer.bounding_box() for answer in page.locator(".answers .answer").all())
    assert second["y"] - first["y"] - first["height"] < 120


def test_a_switch_overrides_the_systems_dark_mode(runs, opened):
    page = opened(runs / "main/report.html", color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 21, 27)")
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_the_summary_needs_no_script(runs, opened):
    page = opened(runs / "branch/report.html", "h1", java_script_enabled=False)
    expect(page.locator(".failed-gates")).to_be_visible()


@pytest.mark.parametrize(
    ("run", "screen", "scheme"),
    list(product(("main", "branch", "sweep"), ("desktop", "phone"), ("light", "dark"))),
)
def test_every_view_is_laid_out_whole_and_accessible(runs, opened, axe_source, run, screen, scheme):
    viewport = DESKTOP if screen == "desktop" else PHONE
    page = opened(runs / run / "report.html", viewport=viewport, color_scheme=scheme)
    page.evaluate(axe_source)

    def check():
        page.evaluate("""for (const own of document.querySelectorAll("details")) own.open = true;
            for (const own of document.querySelectorAll("[aria-expanded=false]")) own.click();
            scrollTo(0, 0);""")
        assert page.evaluate(LAYOUT_FAULTS) == [], page.url
        violations = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        serious = [own for own in violations if own["impact"] in ("serious", "critical")]
        assert [(own["id"], own["nodes"][0]["html"]) for own in serious] == [], page.url

    for view in ("Summary", "Scores", "Slices", "Cost", "Samples"):
        page.locator("nav").get_by_role("link", name=view).press("Enter")
        expect(page.locator("[aria-current]")).to_have_text(view)
        check()
    page.locator(f"{ROWS} a").first.press("Enter")
    expect(page.locator("dialog")).to_be_visible()
    check()

"""The report's table of samples and an opened sample, in headless Chromium."""

import random
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import MARKUP, beir_folder, job, samples_file, valued

ANSWER = "It opens at ten [1]. Entry is free [7]."
ROWS, SAMPLES = "#samples tbody tr", "view=samples"

pytestmark = pytest.mark.needs("chromium")


def museum(order=("guide", "menu"), answer=ANSWER):
    texts = {"guide": "The museum opens at ten.", "menu": "Soup is served at noon."}
    passages = [{"id": id, "text": texts.get(id, "Shut on Mondays.")} for id in order]
    asked = {"passages": passages, "qrels": {"guide": 1}, "references": ["ten"], "answer": "Ten."}
    rows = [
        asked | {"id": "hours", "query": "When does it open?", "answer": answer},
        asked | {"id": "lost", "query": "Où est le café ?", "qrels": {"map": 1}},
        asked | {"id": "zh", "query": "图书馆几点开门？", "answer": "九点。"},
        asked | {"id": "ar", "query": "متى يفتح المتحف؟", "qrels": {"menu": 1}},
    ]
    for row, language in zip(rows, ("en", "fr", "zh", "ar"), strict=True):
        row["metadata"] = {"language": language}
    return job(samples_file(rows), {"retriever_recip_rank": {}, "token_f1": {}, "checked": {}})


def control(page, name):
    return page.locator(f"#samples [name={name}]")


def test_filter_search_and_sort(run, opened):
    run(museum())
    page = opened()
    expect(page.locator(".main-scores")).to_contain_text("0.6250")  # (1 + 0 + 1 + 1/2) / 4
    page.get_by_role("link", name="The evidence was not retrieved").click()
    rows = page.locator(ROWS)
    expect(rows).to_contain_text(["Où est"])
    expect(rows).to_have_count(1)
    page.get_by_role("link", name="Clear the filters").click()
    expect(rows.locator(".chip").first).to_have_text("not retrieved")  # the earliest fault
    expect(rows.locator(".chip").last).to_have_text("fine")
    control(page, "slice").select_option(label="zh")
    expect(rows).to_contain_text(["图书馆"])
    control(page, "slice").select_option("")
    page.get_by_label("Search").fill("CAFE")
    expect(rows).to_have_count(1)
    page.get_by_label("Search").fill("")
    expect(rows).to_have_count(4)
    for order in (["0.000", "0.500", "1.000", "1.000"], ["1.000", "1.000", "0.500", "0.000"]):
        page.locator("#samples thead").get_by_role("link", name="recip_rank").press("Enter")
        expect(rows.locator(".value")).to_have_text(order)
        expect(page.locator("[aria-sort] a")).to_be_focused()
    page.get_by_role("link", name="متى يفتح").click()
    expect(page.locator("#question")).to_have_css("direction", "rtl")


def test_a_missed_passage_comes_first_with_its_evidence_marked(run, opened):
    Path("docs").mkdir()
    filler = "The quay is long. " * 60
    texts = {
        "a": "ferry ferry",
        "b": "The ferry costs NINE, euros.",
        "c": f"{filler}Bikes ride free.",
    }
    for name, text in texts.items():
        Path("docs", f"{name}.txt").write_text(text)
    quotes = {"low": "nine euros", "lost": "bikes ride free"}
    rows = [{"id": id, "query": "ferry", "evidence": [quote]} for id, quote in quotes.items()]
    settings = {"retriever": {"type": "bm25", "top_k": 2}, "pipeline": {"context_k": 1}}
    run(job(samples_file(rows) | {"corpus": "docs"}, ["evidence_recall"], **settings))
    finding = opened(at=f"{SAMPLES}&sample=low").locator("#question + .finding")
    expect(finding).to_contain_text("b.txt at rank 2; the context ends at 1The ferry costs")
    expect(finding.locator("mark")).to_have_text("NINE, euros")
    finding = opened(at=f"{SAMPLES}&sample=lost").locator("#question + .finding")
    expect(finding).to_contain_text("c.txt not retrieved")
    expect(finding.locator("mark")).to_have_text("Bikes ride free")
    expect(finding).not_to_contain_text(filler)
    finding.get_by_role("button", name="Show all").click()
    expect(finding).to_contain_text(filler)


def test_a_relevant_document_is_shown_without_any_quote(run, opened):
    dataset = beir_folder({"a": "apples", "b": "Pears ripen."}, {"q": "apples"}, {"q": {"b": 1}})
    run(job(dataset, ["retriever_recall_1"], retriever={"type": "bm25", "top_k": 1}))
    expect(opened(at=f"{SAMPLES}&sample=q").locator(".finding")).to_contain_text("Pears ripen.")


def test_the_address_holds_the_filters_and_the_open_sample(run, opened):
    run(museum())
    page = opened()
    page.get_by_role("link", name="Samples").click()
    page.get_by_label("Search").fill("open")
    expect(page.locator(ROWS)).to_have_count(1)
    page.locator(ROWS).click()
    expect(page.locator("#question")).to_have_text("When does it open?")
    elsewhere = opened(at=page.url.partition("#")[2])
    page.reload()
    for each in (page, elsewhere):
        expect(each.locator("#question")).to_have_text("When does it open?")
    page.go_back()
    elsewhere.get_by_role("button", name="Close").click()
    for each in (page, elsewhere):
        expect(each.locator("dialog")).to_be_hidden()
        expect(each.get_by_label("Search")).to_have_value("open")
        expect(each.locator(ROWS)).to_have_count(1)
        expect(each.locator(f"{ROWS} a")).to_be_focused()
    page.go_back()
    expect(page.locator("#summary")).to_be_visible()


def test_an_address_that_names_nothing_known_still_opens(run, opened):
    run(museum())
    wrong = (
        "task=x&run=x&baseline=x&score=x&field=x&slice=x&show=constructor&page=-7&sample=x&sort=x"
    )
    expect(opened(at=f"{SAMPLES}&{wrong}").locator(ROWS)).to_have_count(4)


def test_the_next_page_starts_at_its_first_row_even_if_it_is_short(run, opened):
    run(valued([n / 27 for n in range(27)]))
    page = opened(at=SAMPLES)
    page.get_by_role("button", name="Next page").press("Enter")
    first = page.locator(f"{ROWS} a").first
    expect(first).to_have_text("question 25")
    expect(first).to_be_focused()
    expect(first).to_be_in_viewport()
    expect(page.get_by_role("status")).to_have_text("26 to 27 of 27")


def test_a_search_reads_the_whole_answer(run, opened):
    run(valued([1] * 150, rows=lambda n: {"answer": "word " * 2000 + f"last{n}x"}))
    page = opened(at=SAMPLES)
    page.get_by_label("Search").press_sequentially("last142x")
    expect(page.locator(f"{ROWS} a")).to_have_text(["question 142"])


def test_a_slice_leads_to_as_many_rows_as_it_says(run, opened):
    values = [0.5] * 7 + ["skip"] * 10 + [1] * 3
    run(valued(values, rows=lambda n: {"metadata": {"team": "sales" if n < 17 else "legal"}}))
    page = opened(at="view=slices&field=team")
    slices = page.locator("#slices tbody tr")
    expect(slices).to_contain_text(["sales", "legal"])  # the worst first
    expect(slices.first).to_contain_text("n = 710 more unscored")
    slices.first.get_by_role("link").click()
    expect(page.locator(ROWS)).to_have_count(7)


def test_a_small_score_is_not_shown_as_zero(run, opened):
    run(valued([0.0004, 0]))
    expect(opened(at=SAMPLES).locator(f"{ROWS} .value")).to_have_text(["0.000", "0.0004"])


def test_a_gates_link_says_if_it_cannot_keep_to_the_gates_slice(run, opened):
    gates = {"returns": {"min": 1, "slice": {"size": 3}}}
    run(valued([0] * 20, rows=lambda n: {"metadata": {"size": n}}, gates=gates), code=1)
    page = opened()
    page.locator(".failed-gates a").click()
    expect(page.locator(".left-out")).to_contain_text("cannot filter by size = 3")


def test_arrow_keys_keep_working_from_inside_a_sample(run, opened):
    run(museum())
    page = opened(at=f"{SAMPLES}&sort=worst")
    page.locator(f"{ROWS} a").first.press("Enter")
    page.locator("dialog summary", has_text="details").first.focus()
    for _ in range(2):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#sample-id")).to_contain_text("3 of 4")
    assert page.evaluate("document.querySelector('dialog').contains(document.activeElement)")
    page.keyboard.press("Escape")
    expect(page.locator(f"{ROWS} a").nth(2)).to_be_focused()


def test_a_sample_marks_its_failing_sentence(run, opened):
    run(museum())
    sample = opened(at=f"{SAMPLES}&sample=hours").locator("dialog")
    expect(sample.locator(".answer")).to_have_text(ANSWER)
    expect(sample.locator(".answer mark").first).to_contain_text("Entry is free")
    expect(sample.locator(".citation.pass")).to_have_text("[1]")
    expect(sample.locator(".citation.fail")).to_have_text("[7]")
    expect(sample.locator(".reasons")).to_contain_text("nothing says so")
    expect(sample.locator(".passages li").first).to_contain_text(
        "relevant documentchecked 3The museum"
    )


def test_an_agents_steps_are_shown_as_text(run, opened):
    steps = [
        {"kind": "search", "name": "find", "input": {"q": "ferry"}, "passages": [{"id": "a"}]},
        {"kind": "tool", "name": MARKUP, "input": MARKUP, "error": MARKUP, "latency_ms": 12.4},
        {"kind": "search", "name": "find", "passages": []},
        {"kind": "model", "output": "long " * 1000},
    ]
    row = {"query": "Who runs it?", "steps": steps, "hops": [["a"], ["b"]]}
    run(job(samples_file([row]), ["search_recall"]))
    page = opened(at=SAMPLES)
    page.locator(ROWS).click()
    expect(page.locator("dialog .steps > li")).to_contain_text([
        '1. search findinput: {"q":"ferry"}found: a relevant',
        f"2. tool {MARKUP} 12 msinput: {MARKUP}error: {MARKUP}",
        "found: nothing",
        "long …",
    ])  # fmt: skip
    expect(page.locator(".finding")).to_contain_text("hop 2 of 2 is the first missed")
    expect(page.locator("dialog img")).to_have_count(0)


def test_one_samples_latency_is_not_called_a_percentile(run, opened):
    run(job(samples_file([{"query": "When?", "answer": "Ten.", "latency_ms": 36}]), ["latency_ms"]))
    page = opened(at=SAMPLES)
    page.locator(ROWS).click()
    expect(page.locator("dialog .reasons .num")).to_have_text(["36.000"])


def test_a_comparison_shows_the_words_scores_and_passages_that_differ(saved, command, opened):
    saved("main", museum(answer="It opens at ten on weekdays."))
    saved("new", museum(("notice", "guide"), "It shuts at ten on Monday evenings."))
    command("report", "main", "new")
    page = opened("report.html", at=SAMPLES)
    changes = page.locator(f"{ROWS} [data-label=by]")
    expect(changes).to_have_text(["-0.500", "-0.500", "-0.500", "0.000"])
    page.get_by_role("link", name="When does it open?").click()
    expect(page.locator(".answer del")).to_have_text(["opens", "weekdays"])
    expect(page.locator(".answer ins")).to_have_text(["shuts", "Monday evenings"])
    expect(page.locator(".differing-scores tbody tr").first).to_contain_text("1.0000.500-0.500")
    expect(page.locator(".differing-passages li > bdi")).to_have_text(["menu", "notice"])
    expect(page.locator(".moved")).to_have_text("guide moved from rank 1 to 2.")


def test_markup_stays_text(saved, command, opened):
    def row(n):
        texts = dict.fromkeys(("query", "answer"), MARKUP) | {"references": [MARKUP]}
        passages, metadata = [{"id": MARKUP, "text": MARKUP}], {MARKUP: f"{MARKUP}{n}"}
        return texts | {"id": f"{MARKUP}&{n}", "passages": passages, "metadata": metadata}

    name = "<img src=y>"
    saved(name, valued([1, MARKUP], {MARKUP: {"type": "returns"}}, rows=row), code=3)
    command("report", name, name)
    for path in (f"{name}/report.html", "report.html"):
        page = opened(path, at="view=scores")
        expect(page.locator(".score-list")).to_contain_text(MARKUP)
        page.get_by_role("link", name="Slices").click()
        page.get_by_role("link", name=f"{MARKUP}0").click()
        page.locator(ROWS).click()
        expect(page.locator("#question")).to_have_text(MARKUP)
        expect(page.locator("dialog .passages p").first).to_have_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)


def test_ten_thousand_samples_with_passages_that_are_all_different(run, opened):
    pick = random.Random(0)
    words = [pick.randbytes(3).hex() for _ in range(5000)]

    def row(n):
        passages = [
            {"id": f"{n}-{k}", "text": " ".join(pick.choices(words, k=150))} for k in range(5)
        ]
        return {"answer": " ".join(pick.choices(words, k=60)), "passages": passages}

    run(valued([n / 10_000 for n in range(10_001)], rows=row))
    assert Path("out/report.html").stat().st_size < 25_000_000
    page = opened(at=SAMPLES)
    expect(page.locator(".left-out")).to_contain_text("the 10,000 worst of 10,001 samples")
    page.get_by_label("Search").fill("q9999")
    expect(page.locator(ROWS)).to_have_count(1)
    page.locator(ROWS).click()
    expect(page.locator("dialog .passages p")).to_have_count(5)

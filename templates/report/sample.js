// One opened sample: first what went wrong, then the answer, and then all that the run knows of it.

const RETRIEVAL_FAULTS = ["not_retrieved", "ranked_too_low", "cut_by_chunking"];
const LONG_PASSAGE = 500; // characters. Of a longer one, the part with the evidence is shown first.

async function sampleContent(state, row) {
  const { task } = state;
  const [question, ...loaded] = await Promise.all([item(task, "questions", row.position), ...state.runs.map((run) => loadSide(state, row, run))]);
  const [side, before] = loaded.toReversed();
  const facts = side ?? before ?? {};
  const title = [(facts.history ?? []).map((turn) => fact(turn.role, turn.content)), element("h2", { id: "question", class: "text", dir: "auto", tabindex: -1 }, question.trim() || row.key)];
  if (!side && !before) return [title, element("p", { class: "notice" }, "This sample was left out to keep the page small. It is in samples.jsonl.")];
  const expected = [
    (facts.references ?? []).map((text) => fact("Reference", text)),
    facts.answerable === false && fact("Reference", "none, since the question cannot be answered"),
  ];
  const labels = [(facts.evidence ?? []).map((text) => fact("Evidence", text)), Object.entries(facts.metadata ?? {}).map(([key, value]) => fact(key, asText(value)))];
  const isRetrieval = RETRIEVAL_FAULTS.includes(facts.cause);
  const missed = missedPassages(facts);
  const opening = [
    title,
    element("div", { class: `finding ${{ fine: "pass", unknown: "" }[facts.cause] ?? "fail"}` },
      element("p", {}, causeChips(row), " ", element("bdi", {}, explanation(facts))),
      state.baseline !== null && !(side && before) && element("p", {}, "Only ", runName(state, facts.run), " has this sample."),
      isRetrieval && [missed, !facts.missed?.length && evidenceWithoutPassage(facts)]),
  ];
  if (side && before) {
    const spans = differingSpans(before.answer ?? "", side.answer ?? "");
    return [
      opening,
      (before.answer ?? side.answer) != null && part(before.answer === side.answer ? "Both runs gave this answer" : "Answers, with the words that differ marked",
        element("div", { class: "sides answers" }, before.answer === side.answer ? element("div", {}, answerOf(side))
          : [before, side].map((own, place) => element("div", {}, runName(state, own.run), answerOf(own, spans[place]))))),
      expected,
      differingScores(state, row),
      differingPassages(state, before, side),
      !isRetrieval && missed.length > 0 && part("Missing from the context", missed),
      [side, before].map((own) => folding(["All scores and passages of ", runName(state, own.run)], everything(own))),
      labels.flat().length > 0 && folding("Labels and metadata", labels),
    ];
  }
  const seen = facts.cause === "wrong_answer" && facts.passages.find((passage) => passage.text && evidenceSpans(passage.text, quotesOf(facts)).length);
  return [
    opening,
    facts.answer != null && part("Answer", answerOf(facts)),
    expected,
    seen && part("The context had the evidence", passageList([seen], facts)),
    !isRetrieval && missed.length > 0 && part("Missing from the context", missed),
    everything(facts),
    labels.flat().length > 0 && part("Labels and metadata", labels),
  ];
}

async function loadSide({ task, run: chosen }, row, run) {
  const [detail, answer] = await Promise.all(["details", "answers"].map((kind) => item(task, `${kind}-${run}`, row.position)));
  if (!detail) return null;
  const withTexts = (passages = []) => Promise.all(passages.map(async ([rank, id, source, score, label, place]) =>
    ({ rank, id, source, score, label, hasText: place !== null, text: typeof place === "number" ? await item(task, "texts", place) : place })));
  const [passages, missed] = await Promise.all([withTexts(detail.passages), withTexts(detail.missed)]);
  return { ...detail, run, answer, passages, missed, cause: (run === chosen ? row.side : row.before).cause };
}

function explanation({ cause, why, missed, hops }) {
  if (cause === "fine" || cause === "unknown") return why;
  const isShown = RETRIEVAL_FAULTS.includes(cause) && missed.length > 0 && !hops; // by the missed passage below
  return `${DATA.causes[cause][0].toUpperCase()}${DATA.causes[cause].slice(1)}${isShown ? "" : ` (${why})`}.`;
}

function asText(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 1);
}

function fact(label, value) {
  return element("p", {}, soft(`${label}: `), element("bdi", { class: "text" }, value));
}

function part(title, ...children) {
  return element("section", {}, element("h3", {}, title), children);
}

function quotesOf(side) {
  return side.evidence ?? side.references ?? [];
}

function answerOf({ answer, scores }, spans = []) {
  const content = answer ? marked(answer, [...spans, ...verdictSpans(answer, scores)]) : soft(answer === "" ? "(empty)" : "(no answer)");
  const shown = element("p", { class: "answer text", dir: "auto" }, content);
  const keys = { "mark.fail": "Underlined: no passage supports it.", ".citation.fail": "Struck out: the cited passage does not back it." };
  return [shown, element("small", {}, Object.keys(keys).filter((mark) => shown.querySelector(mark)).map((mark) => keys[mark]).join(" "))];
}

function missedPassages(side) {
  const [count, examples] = side.alsoMissed ?? [0, []];
  const place = (rank) => (!rank ? "not retrieved" : rank > side.depth ? `at rank ${rank}; the context ends at ${side.depth}` : "the context has another part of this document");
  const others = examples.map(([id, rank], index) => [index > 0 && "; ", element("bdi", {}, id), soft(` (${place(rank)})`)]);
  return [
    side.missed.length > 0 && element("ul", { class: "passages missed" }, side.missed.map((passage) =>
      element("li", {}, element("b", {}, element("bdi", {}, passage.source ?? passage.id)), " ", soft(place(passage.rank)), passageText(passage.text, quotesOf(side))))),
    count > 0 && element("p", {}, side.missed.length ? "Also relevant: " : "Relevant: ", others, count > examples.length && ` and ${count - examples.length} more`,
      !side.missed.length && soft(". The run had no text for this. With a corpus in the dataset, it is shown here.")),
  ].filter(Boolean);
}

function evidenceWithoutPassage(side) {
  const quotes = Object.values(side.scores).flatMap((score) => [score.details?.missing, score.details?.cut].flat());
  return (side.evidence ?? []).filter((quote) => quotes.includes(quote))
    .map((quote) => element("p", { class: "text", dir: "auto" }, soft("Evidence: "), element("mark", { class: "evidence" }, quote)));
}

function passageText(stored, quotes) {
  const text = stored?.trim().replace(/\n\s*\n/g, "\n");
  if (!text) return null;
  const spans = evidenceSpans(text, quotes);
  const whole = () => marked(text, spans);
  if (text.length <= LONG_PASSAGE * 1.2) return element("p", { class: "text", dir: "auto" }, whole());
  const near = Math.max(Math.min((spans[0]?.start ?? 0) - LONG_PASSAGE / 3, text.length - LONG_PASSAGE), 0);
  const wordAt = (place) => wordsIn(text).find((word) => word.start >= place)?.start ?? text.length;
  const [start, end] = [near && Math.min(wordAt(near), spans[0].start), wordAt(Math.max(near + LONG_PASSAGE, spans[0]?.end ?? 0))];
  const inside = spans.filter((span) => span.start >= start && span.end <= end).map((span) => ({ ...span, start: span.start - start, end: span.end - start }));
  const click = () => fill(shown, whole()).focus();
  const shown = element("p", { class: "text", dir: "auto", tabindex: -1 }, start > 0 && "… ", marked(text.slice(start, end), inside), end < text.length && "… ",
    element("button", { type: "button", class: "plain", click }, "Show all"));
  return shown;
}

function passageList(passages, side) {
  const grades = listed(side.scores, "passages");
  return element("ul", { class: "passages" }, passages.map(({ rank, id, source, score, label, hasText, text }) => {
    const own = grades.filter((judgment) => judgment.id === id);
    return element("li", {},
      element("b", {}, `[${rank}] `), element("bdi", { title: id }, source ?? id), " ",
      score != null && element("small", {}, `${Number(score.toPrecision(4))} `),
      label != null && chip(label > 0 ? `relevant document${label > 1 ? `, grade ${label}` : ""}` : "not relevant", label > 0 ? "pass" : ""),
      own.map((judgment) => chip(`${judgment.metric} ${judgment.grade}`, (judgment.relevant ?? judgment.grade > 0) ? "pass" : "")),
      !hasText && rank > side.depth && element("small", {}, "not in the context"),
      passageText(text, quotesOf(side)),
      [...new Set(own.map((judgment) => judgment.reason))].map((reason) => element("p", { dir: "auto" }, element("small", {}, reason))));
  }));
}

function differingScores(state, row) {
  const lines = state.task.columns.map((column, score) => ({ column, score, values: [row.before, row.side].map((side) => side.values[score]) }))
    .filter(({ values }) => values[0] !== values[1] && (values[0] !== null || typeof values[1] === "number"))
    .sort((one, other) => (other.score === state.score) - (one.score === state.score))
    .filter(({ column }, place, all) => all.findIndex((own) => own.column.metric === column.metric) === place); // one key of each
  const line = ({ column, values }) => {
    const change = values.every((value) => typeof value === "number") ? values[1] - values[0] : null;
    return element("tr", {}, element("th", { scope: "row", title: column.meaning }, name(column.label)),
      scoreCell(values[0], "from"), scoreCell(values[1], "to"), changeCell(change, column));
  };
  const headings = [element("th", { scope: "col" }, "Score"), ...state.runs.map((run) => runHeading(state, run)), "Change"];
  return part(lines.length ? "Scores that differ" : "No score differs", lines.length > 0 && element("div", { class: "differing-scores" }, table(headings, lines.map(line))));
}

// Two runs may cut a document otherwise, so a passage is the same only if its text is.
function differingPassages(state, before, side) {
  const context = (own) => own.passages.filter((passage) => passage.rank <= own.depth);
  const twin = (passage, other) => context(other).find((own) => own.id === passage.id && own.text === passage.text);
  const only = [[before, side], [side, before]].map(([own, other]) => [own, context(own).filter((passage) => !twin(passage, other))]);
  const moved = context(side).filter((passage) => twin(passage, before) && twin(passage, before).rank !== passage.rank);
  if (!context(before).length && !context(side).length) return null;
  const lists = only.filter(([, passages]) => passages.length)
    .map(([own, passages]) => element("div", {}, element("p", {}, "Only in the context of ", runName(state, own.run)), passageList(passages, own)));
  return part(lists.length || moved.length ? "Passages that differ" : "Both runs had the same context",
    element("div", { class: "sides differing-passages" }, lists),
    moved.map((passage) => element("p", { class: "moved" }, element("bdi", {}, passage.source ?? passage.id), ` moved from rank ${twin(passage, before).rank} to ${passage.rank}.`)));
}

function everything(side) {
  return element("div", { class: "sides" },
    element("div", {},
      part("Scores", element("ul", { class: "reasons" }, Object.entries(side.scores).map(scoreItem))),
      side.steps && part("Steps", element("ul", { class: "reasons steps" }, side.steps.map(stepItem)))),
    side.hits != null && part(side.hits ? `${counted(side.hits, "passage")} retrieved` : "Nothing was retrieved", passageList(side.passages, side)));
}

function scoreItem([metric, score]) {
  // Percentiles describe a task. One sample has the same value under each, so it is shown once.
  const { p50, p95, ...others } = score.values ?? {};
  const shown = p50 !== undefined && p50 === p95 ? { [metric]: p50, ...others } : score.values ?? {};
  const values = Object.entries(shown).map(([key, value], _, all) =>
    [" ", element("span", { class: "num" }, all.length > 1 && element("small", {}, `${key} `), element("b", {}, figure(value)))]);
  const verdict = (entry, words) => element("li", {},
    chip(entry.supported ? "supported" : "unsupported", entry.supported ? "pass" : "fail"),
    element("bdi", {}, words), " ", element("bdi", { class: "soft" }, entry.reason));
  const own = { [metric]: score };
  const verdicts = [
    ...listed(own, "claims").map((claim) => [claim, claim.claim]),
    ...listed(own, "citations").map((citation) => [citation, `[${citation.passage}] ${citation.sentence}`]),
  ].filter(([entry]) => typeof entry.supported === "boolean").sort(([one], [other]) => one.supported - other.supported);
  const rest = Object.entries(score.details ?? {}).filter(([, value]) => value?.length !== 0);
  return element("li", {},
    name(metric), score.status ? [" ", chip(score.status, score.status === "failed" ? "fail" : "")] : values,
    score.reason && element("p", { class: "soft text", dir: "auto" }, score.reason),
    verdicts.length > 0 && element("ul", {}, verdicts.map(([entry, words]) => verdict(entry, words))),
    rest.length > 0 && folding(element("small", {}, "details"), element("pre", {}, asText(Object.fromEntries(rest)))));
}

function stepItem({ kind, name: tool, input, output, error, latency_ms, hits }, index) {
  const line = (label, ...content) => element("p", { class: "text" }, soft(`${label}: `), content);
  return element("li", {},
    element("b", {}, `${index + 1}. ${kind} `), tool !== kind && element("bdi", {}, tool), latency_ms != null && element("small", {}, ` ${Math.round(latency_ms)} ms`),
    Object.entries({ input, output, error }).map(([label, text]) => text ? line(label, element("bdi", {}, text)) : null),
    hits && line("found", hits.length ? hits.map(([id, label], place) =>
      [place > 0 && "; ", element("bdi", {}, id), label > 0 && [" ", chip("relevant", "pass")]]) : "nothing"));
}

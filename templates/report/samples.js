// The table of samples. A row has a `side` of the chosen run, and in a comparison one `before` it.

const ROWS_ON_A_PAGE = 25;
const OTHER_SCORES = 2; // beside the chosen one, if there is one run
const CAUSES = Object.keys(DATA.causes);
const SHORT_CAUSES = {
  not_retrieved: "not retrieved",
  ranked_too_low: "ranked too low",
  cut_by_chunking: "cut by chunking",
  wrong_answer: "wrong or refused",
  unsupported_claims: "unsupported",
  answered_unanswerable: "should refuse",
};
const searchTexts = new Map();

function causeChip(cause) {
  return chip(SHORT_CAUSES[cause] ?? cause, { fine: "pass", unknown: "" }[cause] ?? "fail", DATA.causes[cause]);
}

// From the baseline's diagnosis to the run's, if they differ.
function causeChips(row) {
  const causes = [...new Set([row.before?.cause, row.side?.cause])].filter(Boolean);
  return causes.map((cause, index) => [index > 0 && " → ", causeChip(cause)]);
}

function folded(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}

function numberOf(side, score) {
  return typeof side?.values[score] === "number" ? side.values[score] : null;
}

// `gain` is above 0 if the run is better than the baseline on the chosen score.
async function allRows(state) {
  const { task, score } = state;
  const [keys, pair, ...indexes] = await Promise.all([
    block(`${task.number}-keys`), comparison(state), ...state.runs.map((run) => block(`${task.number}-index-${run}`)),
  ]);
  const even = pair?.differences[score]?.even; // for a score that is itself a comparison with the baseline
  const sideOf = (cells) => cells && { cause: cells[0], values: cells[1], slices: cells[2] };
  return keys.map((key, position) => {
    const [side, before] = indexes.map((index) => sideOf(index[position])).reverse();
    const [value, old] = [numberOf(side, score), even ?? numberOf(before, score)];
    const change = value === null || old === null ? null : value - old;
    return { key, position, side, before, value, change, gain: change && (state.column.higher ? change : -change) };
  }).filter((row) => row.side || row.before);
}

// What the list "Show" offers: a name, its words, and its test of a row.
function kindsOfRow(state) {
  return [
    ...CAUSES.map((cause) => [cause, DATA.causes[cause], (row) => row.side?.cause === cause]),
    ["worse", "worse in this score", (row) => row.gain < 0],
    ["better", "better in this score", (row) => row.gain > 0],
    ["scored", "with this score", (row) => row.value !== null],
    ["skipped", "this score was skipped", (row) => row.side?.values[state.score] === "skipped"],
    ["failed", "any score failed", (row) => row.side?.values.includes("failed")],
  ];
}

// Each row's question and answers, whole.
function wordsOf({ task, runs }, count) {
  const key = `${task.number} ${runs}`;
  const read = async (number) => {
    const parts = await Promise.all(["questions", ...runs.map((run) => `answers-${run}`)].map((kind) => block(`${task.number}-${kind}`, number)));
    return parts[0].map((_, index) => folded(parts.map((part) => part[index]).join("\n")));
  };
  if (!searchTexts.has(key)) {
    searchTexts.set(key, Promise.all(Array.from({ length: Math.ceil(count / BLOCK) }, (_, number) => read(number))).then((all) => all.flat()));
  }
  return searchTexts.get(key);
}

function sortOf(state) {
  return ["worst", "best", "diagnosis"].includes(state.sort) ? state.sort : state.baseline === null ? "diagnosis" : "worst";
}

async function matchingRows(state, rows) {
  const words = folded(state.search ?? "").split(/\s+/).filter(Boolean);
  const texts = words.length > 0 && rows.length > 0 && (await wordsOf(state, rows.at(-1).position + 1));
  const tests = [
    kindsOfRow(state).find(([kind]) => kind === state.show)?.[2],
    state.slice >= 0 && ((row) => row.side?.slices[state.field].includes(state.slice)),
    state.from && ((row) => row.value !== null && row.value >= Number(state.from)),
    state.to && ((row) => row.value !== null && row.value <= Number(state.to)),
    texts && ((row) => words.every((word) => texts[row.position].includes(word) || folded(row.key).includes(word))),
  ].filter(Boolean);
  const level = (row) => (row.value === null ? null : state.column.higher ? row.value : -row.value);
  const ordered = (measure, sign) => (one, other) => {
    const [first, second] = [measure(one), measure(other)];
    return first === null || second === null ? (first === null) - (second === null) : sign * (first - second);
  };
  const sort = sortOf(state);
  const sign = sort === "best" ? -1 : 1;
  const orders = [
    sort === "diagnosis" && ordered((row) => (row.side ? CAUSES.indexOf(row.side.cause) : null), 1),
    ordered((row) => row.gain, sign),
    ordered(level, sign),
  ].filter(Boolean);
  return rows.filter((row) => tests.every((test) => test(row)))
    .sort((one, other) => orders.reduce((found, order) => found || order(one, other), 0));
}

function scoreCell(value, label, style = "") {
  return numberCell(typeof value === "number" ? figure(value) : value && chip(value, value === "failed" ? "fail" : ""), label, style);
}

function changeCell(change, column) {
  const tone = !change || !column.quality ? "soft" : (change > 0) === column.higher ? "better" : "worse";
  return numberCell(change !== null && (change > 0 ? "+" : "") + figure(change), "by", tone);
}

// Each has a heading and a cell.
function tableColumns(state) {
  const { task, score, column } = state;
  const sort = sortOf(state);
  const sorter = (content, changes, order, style) => element("th", { scope: "col", class: style, "aria-sort": order },
    element("a", { href: address({ ...changes, page: null }) }, content));
  const byScore = (content) => {
    const order = sort === "diagnosis" ? null : (sort === "worst") === column.higher ? "ascending" : "descending";
    return sorter(content, { sort: sort === "worst" ? "best" : "worst" }, order, "num");
  };
  const diagnosis = [sorter("Diagnosis", { sort: "diagnosis" }, sort === "diagnosis" ? "other" : null), (row) => element("td", {}, causeChips(row))];
  if (state.baseline !== null) {
    const side = (run, own, label) => [runHeading(state, run), (row) => scoreCell(row[own]?.values[score], label)];
    return [diagnosis, side(state.baseline, "before", "from"), side(state.run, "side", "to"), [byScore("Change"), (row) => changeCell(row.change, column)]];
  }
  const others = task.columns.filter((own) => own.lead && own.metric !== column.metric && own.figures[state.run]).slice(0, OTHER_SCORES);
  return [diagnosis, [byScore(name(column.label)), (row) => scoreCell(row.side.values[score], column.label, "value")], ...others.map((own) => [
    sorter(name(own.label), { score: own.label, sort: "worst", from: null, to: null }, null, "num extra"),
    (row) => scoreCell(row.side.values[task.columns.indexOf(own)], own.label, "extra"),
  ])];
}

function fillFilters(section, state, rows) {
  const control = (own) => section.querySelector(`[name=${own}]`);
  const { task } = state;
  const shows = kindsOfRow(state).map(([kind, words, test]) => [kind, words, rows.filter(test).length])
    .filter(([kind, , count]) => kind === state.show || (count > 0 && (kind !== "scored" || count < rows.length)))
    .map(([kind, words, count]) => [kind, `${words} (${count.toLocaleString("en")})`]);
  setOptions(control("show"), [["", "all samples"], ...shows], shows.some(([kind]) => kind === state.show) ? state.show : "");
  const slices = task.facets.map(({ field, values }) => ({ label: field, entries: values.map((value) => [JSON.stringify([field, value]), value]) }));
  setOptions(control("slice"), [["", "all slices"], ...slices], slices[state.field]?.entries[state.slice]?.[0] ?? "");
  control("slice").parentElement.hidden = !slices.length;
  setOptions(control("score"), scoreOptions(state), state.column.label);
  for (const own of ["search", "from", "to"]) if (control(own).value !== (state[own] ?? "")) control(own).value = state[own] ?? "";
  fill(section.querySelector(".meaning"), name(state.column.label), ": ", state.column.meaning);
  const leftOut = `To keep this page small: ${task.leftOut.join(" ")} The figures count every sample, and samples.jsonl has them all.`;
  const noSlice = parameters().slice !== undefined && state.slice < 0;
  fill(section.querySelector(".left-out"), noSlice && `This report cannot filter by ${parameters().field} = ${parameters().slice}, so other samples are listed too. `,
    task.leftOut.length > 0 && leftOut).hidden = !noSlice && !task.leftOut.length;
  Object.assign(section.querySelector(".clear"), { href: address(unfiltered({ sort: state.sort })), hidden: !FILTERS.some((own) => parameters()[own]) });
}

// Returns the rows, for the open sample to step through. The page follows that sample.
async function drawSamples(section, state, isCurrent) {
  const every = await allRows(state);
  const rows = await matchingRows(state, every);
  const open = rows.findIndex((row) => row.key === state.sample);
  const pages = Math.ceil(rows.length / ROWS_ON_A_PAGE);
  const page = open >= 0 ? Math.floor(open / ROWS_ON_A_PAGE) + 1 : Math.max(Math.min(Math.floor(state.page) || 1, pages), 1);
  const first = (page - 1) * ROWS_ON_A_PAGE;
  const columns = tableColumns(state);
  const lines = await Promise.all(rows.slice(first, first + ROWS_ON_A_PAGE).map(async (row) => {
    const [question, answer] = await Promise.all(["questions", `answers-${state.run}`].map((kind) => item(state.task, kind, row.position)));
    const link = element("a", { href: address({ sample: row.key }), dir: "auto", "data-key": row.key }, question.slice(0, 500).trim() || row.key);
    return element("tr", { click: (event) => link.contains(event.target) || getSelection().toString() || link.click() },
      element("th", { scope: "row" }, link, answer && element("small", { dir: "auto" }, answer.slice(0, 500))),
      columns.map(([, cell]) => cell(row)));
  }));
  if (!isCurrent()) return null;
  fillFilters(section, state, every);
  fill(section.querySelector("thead"), element("tr", {}, element("th", { scope: "col" }, "Question and answer"), columns.map(([heading]) => heading)));
  fill(section.querySelector("tbody"), lines);
  section.querySelector("table").hidden = !rows.length;
  const [from, to, count] = [first + 1, first + lines.length, rows.length].map((number) => number.toLocaleString("en"));
  section.querySelector("[role=status]").textContent = rows.length ? `${from} to ${to} of ${count}` : "No sample matches";
  Object.assign(section.querySelector("[name=earlier]"), { value: page - 1, disabled: page <= 1, hidden: pages < 2 });
  Object.assign(section.querySelector("[name=later]"), { value: page + 1, disabled: page >= pages, hidden: pages < 2 });
  return { every, rows, page };
}

// Draws what the address says. Every control only changes the address.

const dialog = document.querySelector("dialog");
const samples = document.querySelector("#samples");
const choice = document.querySelector("#choice");
const isSweep = Boolean(document.querySelector(".ranking"));
let drawn = {}; // the state that was drawn last, with the rows of its table
let latest = 0; // a drawing that waited for data stops if a later one has begun

// Typing and stepping replace the address, so that Back does not undo them one by one.
function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address(changes));
  return draw();
}

async function draw() {
  const [state, own] = [readState(), ++latest];
  const isCurrent = () => own === latest;
  const section = document.getElementById(state.view);
  const wasSorting = samples.querySelector("thead").contains(document.activeElement);
  const table = await { summary: drawSummary, scores: drawScores, slices: drawSlices, samples: drawSamples }[state.view]?.(section, state, isCurrent);
  const row = state.view === "samples" && table?.every.find((each) => each.key === state.sample);
  const content = row && (await sampleContent(state, row));
  if (!isCurrent()) return;
  const before = drawn;
  drawn = { state, rows: table?.rows, page: table?.page };
  drawFrame(state);
  if (content) openSample(row, content);
  else if (dialog.open) dialog.close();
  if (content || !before.state) return;
  const links = [...samples.querySelectorAll("tbody a")];
  if (before.state.view !== state.view) {
    scrollTo(0, 0);
    section.querySelector("h1").focus({ preventScroll: true });
  } else if (before.state.sample !== undefined) {
    (links.find((link) => link.dataset.key === before.state.sample) ?? links[0])?.focus();
  } else if (wasSorting) {
    samples.querySelector("[aria-sort] a")?.focus();
  } else if (document.activeElement.matches("body, .clear")) {
    section.querySelector("h1").focus({ preventScroll: true });
  }
}

function drawSummary(section, { task }) {
  const chart = tradeoffChart(task);
  fill(section.querySelector(".tradeoff"), chart).hidden = !chart;
  for (const line of section.querySelectorAll(".ranking .meaning")) line.textContent = task.columns[task.main].meaning;
}

function drawFrame(state) {
  for (const view of VIEWS) document.getElementById(view).hidden = view !== state.view;
  for (const link of document.querySelectorAll("nav a")) {
    link.href = address({ view: link.dataset.view, sample: null });
    link.ariaCurrent = link.dataset.view === state.view ? "page" : null;
  }
  const names = state.runs.map((run) => DATA.runs[run]);
  for (const part of document.querySelectorAll("[data-task]")) {
    part.hidden = part.dataset.task !== state.task.name || ("run" in part.dataset && !names.includes(part.dataset.run));
  }
  const [task, run, baseline] = choice.querySelectorAll("select");
  const runs = DATA.runs.map((own) => [own, own]);
  setOptions(task, DATA.tasks.map((own) => [own.name, own.name]), state.task.name);
  setOptions(run, runs, DATA.runs[state.run]);
  setOptions(baseline, [["", "no other run"], ...runs], DATA.runs[state.baseline] ?? "");
  const isAboutRuns = state.view !== "summary" && state.view !== "cost";
  const isRanking = state.view === "summary" && (isSweep || DATA.tasks.some((own) => own.tradeoff));
  task.parentElement.hidden = DATA.tasks.length < 2;
  for (const part of [...choice.children].slice(1)) part.hidden = !isAboutRuns || DATA.runs.length < 2;
  choice.hidden = !(isAboutRuns || isRanking) || [...choice.children].every((part) => part.hidden);
  // On the summary, the choice of task stands above the one part that it changes.
  const place = isRanking ? document.querySelector(".ranking, .tradeoff") : document.querySelector("#summary");
  if (choice.nextElementSibling !== place) place.before(choice);
}

function openSample(row, content) {
  const place = drawn.rows.indexOf(row);
  const holder = dialog.querySelector("#sample");
  const hadFocus = holder.contains(document.activeElement);
  dialog.querySelector("#sample-id").textContent = (place >= 0 ? `${place + 1} of ${drawn.rows.length.toLocaleString("en")} · ` : "") + row.key;
  fill(holder, content);
  if (!dialog.open) dialog.showModal();
  if (hadFocus) holder.querySelector("#question").focus();
  dialog.scrollTop = 0;
}

function step(by) {
  const row = drawn.rows[drawn.rows.findIndex((own) => own.key === parameters().sample) + by];
  if (row) go({ sample: row.key }, { replace: true });
}

// What a control changes in the address besides its own name.
function changesOf({ name: key, value }) {
  const { state } = drawn;
  const [run, baseline] = [DATA.runs[state.run], DATA.runs[state.baseline] ?? ""];
  const [field, slice] = key === "slice" && value ? JSON.parse(value) : [parameters().field, null];
  return {
    task: unfiltered({ task: value, field: null }),
    run: { run: value, baseline: value === baseline ? run : baseline },
    baseline: { baseline: value, run: value === run ? baseline || DATA.runs.find((own) => own !== run) : run },
    score: { score: value, sort: "worst", from: null, to: null },
    field: { field: value, slice: null },
    slice: { field, slice },
  }[key] ?? { [key]: value || null };
}

document.querySelector("main").addEventListener("input", ({ target }) => {
  if (target.name) go({ ...changesOf(target), page: null }, { replace: target.matches("input") });
});
for (const button of samples.querySelectorAll(".pager button")) {
  button.addEventListener("click", async () => {
    await go({ page: button.value });
    samples.querySelector("tbody a")?.focus({ preventScroll: true });
    samples.querySelector("table").scrollIntoView();
  });
}
dialog.querySelector("[name=earlier]").addEventListener("click", () => step(-1));
dialog.querySelector("[name=later]").addEventListener("click", () => step(1));
dialog.querySelector("[name=close]").addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => {
  if (!dialog.open && drawn.state.sample !== undefined && "sample" in parameters()) go({ sample: null, page: drawn.page > 1 ? drawn.page : null });
});
document.addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (by && dialog.open && !(event.altKey || event.metaKey || event.shiftKey)) step(by);
});
document.querySelector("#theme").addEventListener("click", () => {
  const root = document.documentElement.style;
  const dark = root.colorScheme ? root.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = dark ? "light" : "dark";
});
addEventListener("hashchange", draw);
draw();

// The page's data, and its address, which holds the view, the filters and the open sample.

const DATA = JSON.parse(document.querySelector("#data").textContent);
const BLOCK = 100; // rows, as in sample_table.py
const VIEWS = ["summary", "scores", "slices", "samples", "cost"];
const FILTERS = ["search", "show", "slice", "from", "to"];
const blocks = new Map();

// Undefined if the page has no such block.
function block(kind, number = 0) {
  const id = `block-${kind}-${number}`;
  if (!blocks.has(id)) blocks.set(id, unpack(id));
  return blocks.get(id);
}

async function unpack(id) {
  // A block has been read to its end once something follows it.
  while (document.readyState === "loading" && !document.getElementById(id)?.nextSibling) {
    await new Promise((resume) => setTimeout(resume, 5));
  }
  const text = atob(document.getElementById(id)?.textContent ?? "");
  if (!text) return undefined;
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

async function item(task, kind, position) {
  return (await block(`${task.number}-${kind}`, Math.floor(position / BLOCK)))?.[position % BLOCK];
}

function parameters() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

// The address, with what it names looked up. What it leaves out or gets wrong has a default.
function readState() {
  const given = parameters();
  const task = DATA.tasks.find((own) => own.name === given.task) ?? DATA.tasks[0];
  const run = DATA.runs.indexOf(DATA.runs.includes(given.run) ? given.run : DATA.start.run);
  const other = DATA.runs.indexOf(given.baseline ?? DATA.start.baseline);
  const baseline = other < 0 || other === run ? null : other;
  const namings = [(own) => own.label, (own) => `${own.metric}.${own.key}`, (own) => own.metric];
  const places = namings.map((naming) => task.columns.findIndex((own) => naming(own) === given.score));
  const score = places.find((place) => place >= 0) ?? task.main;
  const field = task.facets.findIndex((facet) => facet.field === given.field);
  return {
    ...given,
    view: VIEWS.includes(given.view) ? given.view : "summary",
    task, run, baseline, score,
    field: Math.max(field, 0),
    column: task.columns[score],
    slice: task.facets[field]?.values.indexOf(given.slice) ?? -1,
    runs: baseline === null ? [run] : [baseline, run],
  };
}

// The present address with these changes. A value of null takes its name out.
function address(changes) {
  const kept = Object.entries({ ...parameters(), ...changes }).filter(([, value]) => value != null);
  return `#${new URLSearchParams(kept)}`;
}

function unfiltered(changes) {
  return { ...Object.fromEntries([...FILTERS, "sort", "page", "sample"].map((key) => [key, null])), ...changes };
}

function samplesLink(changes, ...children) {
  return element("a", { href: address(unfiltered({ view: "samples", ...changes })) }, children);
}

// The two runs' comparison on the task, if they have one.
async function comparison({ task, run, baseline }) {
  const pair = baseline === null ? null : (await block(`pairs-${baseline}`))[run];
  return pair?.tasks[task.name] && { ...pair.tasks[task.name], changes: pair.changes };
}

// Blue is the chosen run, and grey the one that it is compared with.
function toneOf(state, run) {
  return run === state.run ? "chosen" : "other";
}

function runName(state, run) {
  return element("span", { class: `run ${toneOf(state, run)}` }, name(DATA.runs[run]));
}

function runHeading(state, run) {
  return element("th", { scope: "col", class: "num side" }, runName(state, run));
}

function scoreOptions(state) {
  const shown = state.task.columns.filter((column) => column === state.column || state.runs.some((run) => column.figures[run]));
  return [...Map.groupBy(shown, (column) => column.metric)].map(([label, own]) => {
    const entries = own.map((column) => [column.label, column.label]);
    return own.length > 1 ? { label, entries } : entries[0];
  });
}

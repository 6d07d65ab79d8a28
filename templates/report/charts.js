// Charts are HTML around a stretched SVG, so that their text keeps its size on a phone.

// An axis that covers the values and ends on round numbers. `at` gives a percentage.
function axisOf(values, title, { steps = 4, least = 0 } = {}) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (low === high) [low, high] = low > 0 ? [0, high] : [low, low + 1];
  const rough = Math.max((high - low) / steps, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((times) => unit * times >= rough * 0.999);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
  return { title, ticks, at: (value) => (100 * (value / step - first)) / (last - first) };
}

function tickText(value) {
  return (value + 0).toLocaleString("en", { maximumSignificantDigits: 6, notation: Math.abs(value) >= 1e4 ? "compact" : "standard" });
}

// Each shape is a tag, a class, and points as percentages from the lower left.
function drawing(shapes) {
  const make = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
    return made;
  };
  return fill(make("svg", { viewBox: "0 -100 100 100", preserveAspectRatio: "none" }),
    shapes.map(([tag, tone, points]) => make(tag, { class: tone, points: points.map(([x, y]) => `${x},${-y}`).join(" ") })));
}

function dot(tone, x, y, title) {
  return element("b", { class: tone, style: `left: ${x}%; bottom: ${y}%`, title });
}

// `description` gives the same facts to a reader who cannot see the chart.
function chart(x, y, description, marks, names = null) {
  return element("div", { class: `chart ${names ? "named" : ""}`, role: "img", "aria-label": description },
    element("p", { class: "y-title" }, name(y.title)),
    element("div", { class: "plot" },
      y.ticks.map((tick) => element("span", { class: "y", style: `bottom: ${y.at(tick)}%` }, element("span", {}, tickText(tick)))),
      x.ticks.map((tick) => element("span", { class: "x", style: `left: ${x.at(tick)}%` }, tickText(tick))),
      marks),
    names && element("div", { class: "names" }, names),
    element("p", { class: "x-title" }, name(x.title)));
}

function legend(state) {
  return state.runs.length > 1 && element("p", { class: "legend" }, state.runs.map((run) => [runName(state, run), " "]));
}

function histogramChart(state) {
  const found = state.task.histograms[state.score];
  if (!found) return soft("No sample has this score.");
  const { edges, counts } = found;
  const span = edges.at(-1) - edges[0];
  const ticks = edges.filter((_, index) => edges.length < 7 || index % 2 === 0);
  const x = { title: state.column.label, ticks, at: (value) => (100 * (value - edges[0])) / span };
  const y = axisOf([0, ...state.runs.flatMap((run) => counts[run])], "Samples", { least: 1 });
  const width = 100 / (edges.length - 1);
  const words = (run, bin) => `${tickText(edges[bin])} to ${tickText(edges[bin + 1])}: ${counts[run][bin]}`;
  const bars = state.runs.map((run, place) => counts[run].map((count, bin) => count > 0 && element("i", {
    class: toneOf(state, run),
    title: words(run, bin),
    style: `left: ${width * (bin + 0.06 + (0.88 * place) / state.runs.length)}%; width: ${(0.88 * width) / state.runs.length}%; height: ${y.at(count)}%`,
  })));
  const description = state.runs.map((run) => `${DATA.runs[run]}: ${counts[run].map((_, bin) => words(run, bin)).join(", ")}`).join(". ");
  return [legend(state), chart(x, y, description, bars)];
}

function recallChart(state) {
  const curves = state.runs.map((run) => [run, state.task.recall[run] ?? []]);
  const deepest = Math.max(0, ...curves.flatMap(([, points]) => points.map((point) => point.depth)));
  if (deepest < 2) return null;
  const at = (depth) => (100 * Math.log(depth)) / Math.log(deepest);
  const round = deepest > 100 ? [1, 10, 100, 1000] : [1, 2, 5, 10, 20, 50, 100];
  const x = { title: "Documents retrieved", at, ticks: [...round.filter((depth) => at(depth) < 90), deepest] };
  const y = axisOf([0, 1], "Share of the relevant documents found", { steps: 5 });
  const words = (point) => `${figure(point.value)} at ${point.depth}`;
  const line = (points, value) => points.map((point) => [at(point.depth), y.at(value(point))]);
  const shapes = curves.flatMap(([run, points]) => [
    ["polygon", toneOf(state, run), [...line(points, (point) => point.ci95[0]), ...line(points, (point) => point.ci95[1]).reverse()]],
    ["polyline", toneOf(state, run), line(points, (point) => point.value)],
  ]);
  const dots = curves.map(([run, points]) => points.map((point) => dot(toneOf(state, run), at(point.depth), y.at(point.value), words(point))));
  const description = curves.map(([run, points]) => `${DATA.runs[run]}: ${points.map(words).join(", ")}`).join(". ");
  return [
    element("h2", {}, "Recall by depth"),
    element("p", { class: "soft" }, "How much more a deeper search would find. The band is the 95% interval."),
    legend(state),
    chart(x, y, description, [drawing(shapes), dots]),
  ];
}

// The names stand in a column beside the plot, so that points may lie close and still be named.
function tradeoffChart(task) {
  if (!task.tradeoff) return null;
  const column = task.columns[task.main];
  const points = task.tradeoff.points.toSorted((one, other) => other.value - one.value || other.cost - one.cost);
  const x = axisOf([0, ...points.map((point) => point.cost)], task.tradeoff.title, { steps: 3 });
  const y = axisOf(points.flatMap((point) => point.ci95 ?? [point.value]), `${column.label} (${column.higher ? "higher" : "lower"} is better)`, { steps: 5 });
  const tone = (point) => (point.run === DATA.start.run ? "chosen" : "other");
  const words = (point) => `${point.run}: ${point.text} (${point.interval}) at ${point.costText}`;
  const shapes = points.flatMap((point, place) => [
    ["polyline", `leader ${tone(point)}`, [[x.at(point.cost), y.at(point.value)], [104, 100 - (100 * (place + 0.5)) / points.length]]],
    ["polyline", `interval ${tone(point)}`, (point.ci95 ?? []).map((end) => [x.at(point.cost), y.at(end)])],
  ]);
  const dots = points.toSorted((point) => (tone(point) === "chosen" ? 1 : -1))
    .map((point) => dot(`big ${tone(point)}`, x.at(point.cost), y.at(point.value), words(point)));
  const names = points.map((point) => element("span", { class: tone(point) }, name(point.run)));
  return [
    element("h2", {}, "Quality against cost", DATA.tasks.length > 1 && [", in ", name(task.name)]),
    element("p", { class: "soft" }, "Further left is cheaper to run. The upright lines are 95% intervals.",
      DATA.runsLeftOut > 0 && ` It leaves out the last ${counted(DATA.runsLeftOut, "run")}.`),
    chart(x, y, points.map(words).join(". "), [drawing(shapes), dots], names),
  ];
}

// A value and its interval on a table's shared axis.
function rangeCell(axis, ranges) {
  const bar = ([tone, value, ends]) => element("span", { class: `range ${tone}` },
    axis.ticks[0] < 0 && axis.ticks.at(-1) > 0 && element("u", { style: `left: ${axis.at(0)}%` }),
    ends && element("i", { style: `left: ${axis.at(ends[0])}%; right: ${100 - axis.at(ends[1])}%` }),
    element("b", { style: `left: ${axis.at(value)}%` }));
  return element("td", { class: "bar" }, ranges.map(bar));
}

function rangeHeading(axis) {
  const ticks = [...new Set([axis.ticks[0], ...axis.ticks.filter((tick) => tick === 0), axis.ticks.at(-1)])];
  return element("td", { class: "bar" },
    element("span", { class: "ticks" }, ticks.map((tick) => element("span", { style: `left: ${axis.at(tick)}%` }, tickText(tick)))));
}

// The view of scores: a row for each metric, into which its other keys fold.

const VERDICT_ORDER = ["worse", "better", "same", "undecided"];
const HOW_TO_READ = "Below each difference is its interval, at 95% unless it says otherwise. "
  + "Won and lost count the queries that got better and worse; a query that was asked several times counts once. "
  + "A verdict allows for how many scores were compared, so it can be undecided although the interval excludes 0.";

async function drawScores(section, state, isCurrent) {
  const pair = await comparison(state);
  if (!isCurrent()) return;
  const { task } = state;
  const lines = task.columns
    .map((column, index) => ({ column, index, difference: pair?.differences[index] }))
    .filter((line) => line.difference || state.runs.some((run) => line.column.figures[run]));
  const layout = state.baseline === null ? figuresLayout(state, lines) : differencesLayout(state, lines);
  const place = (line) => VERDICT_ORDER.indexOf(line.column.quality && line.difference?.verdict || "undecided");
  const rank = (own) => (own.some((line) => line.index === task.main) ? -1 : Math.min(...own.map(place)));
  const metrics = [...Map.groupBy(lines, (line) => line.column.metric).values()].sort((one, other) => rank(one) - rank(other));
  fill(section.querySelector(".pair-verdict"), pair && pairVerdict(pair));
  fill(section.querySelector(".score-list"), lines.length
    ? table([element("th", { scope: "col" }, "Score"), ...layout.headings], metrics.map((own) => metricRows(state, own, layout, place)))
    : soft("This run has no score for this task."), pair && element("p", { class: "soft" }, HOW_TO_READ));
  setOptions(section.querySelector("[name=score]"), scoreOptions(state), state.column.label);
  fill(section.querySelector(".distribution > :last-child"), histogramChart(state));
  const recall = recallChart(state);
  fill(section.querySelector(".recall"), recall).hidden = !recall;
}

function pairVerdict(pair) {
  const changes = pair.changes.map(([key, change]) => element("li", {}, element("code", {}, name(key)), " ", name(change)));
  return [
    element("p", { class: `sentence ${pair.verdict}` }, pair.sentence),
    pair.cautions.map((caution) => element("p", { class: "notice" }, caution)),
    changes.length > 0 && folding(`What was changed: ${counted(changes.length, "setting")}`, element("ul", { class: "lines" }, changes)),
  ];
}

// A key that is better or worse is folded away only if the metric's row says the same.
function metricRows(state, lines, layout, place) {
  const lead = lines.find((line) => line.column.lead) ?? lines[0];
  const decided = lines.filter((line) => place(line) < 2 && place(line) !== place(lead));
  const folded = lines.filter((line) => line !== lead && !decided.includes(line));
  const row = (line) => {
    const { column } = line;
    return element("tr", { class: line === lead ? null : "key", hidden: folded.includes(line) ? "" : null },
      element("th", { scope: "row" },
        samplesLink({ score: column.label, sort: "worst" }, name(column.label)), " ",
        line.index === state.task.main && state.task.primary && chip("primary", "chosen"),
        element("small", {}, column.meaning)),
      layout.cells(line));
  };
  const hidden = folded.map(row);
  const toggle = element("button", {
    type: "button",
    "aria-expanded": "false",
    click() {
      const isOpen = toggle.ariaExpanded !== "true";
      toggle.ariaExpanded = isOpen;
      for (const own of hidden) own.hidden = !isOpen;
    },
  }, name(`More: ${folded.map((line) => line.column.key).join(", ")}`));
  const more = element("tr", { class: "key more" }, element("td", { colspan: layout.headings.filter(Boolean).length + 1 }, toggle));
  return element("tbody", {}, row(lead), decided.map(row), folded.length > 0 && [more, hidden]);
}

function figuresLayout(state, lines) {
  const shown = (line) => line.column.figures[state.run];
  const axis = lines.some((line) => line.column.share) && axisOf([0, 1]);
  const hasGaps = lines.some((line) => shown(line).scored < shown(line).count);
  return {
    headings: ["Value", axis && rangeHeading(axis), "95% interval", hasGaps && "Scored"],
    cells(line) {
      const { value, ci95, text, interval, scored, count, failed } = shown(line);
      return [
        numberCell(text, null, "value"),
        axis && rangeCell(axis, line.column.share ? [["chosen", value, ci95]] : []),
        numberCell(interval, null, "soft"),
        hasGaps && numberCell(scored < count && [`${scored.toLocaleString("en")} of ${count.toLocaleString("en")}`, failed > 0 && [" ", chip(`${failed} failed`, "fail")]], "scored", "soft"),
      ];
    },
  };
}

function differencesLayout(state, lines) {
  const sizes = lines.filter((line) => line.column.share && line.difference)
    .flatMap(({ difference }) => (difference.ci95 ?? [difference.value]).map(Math.abs));
  const axis = sizes.length > 0 && axisOf([-Math.max(...sizes, 0.001), Math.max(...sizes, 0.001)]);
  return {
    headings: [...state.runs.map((run) => runHeading(state, run)), "Difference", axis && rangeHeading(axis), "Verdict"],
    cells({ column, difference }) {
      const sides = difference?.sides ?? state.runs.map((run) => column.figures[run]?.text ?? "not scored");
      const tone = column.quality && difference ? difference.verdict : "undecided";
      return [
        numberCell(sides[0], "from"), numberCell(sides[1], "to"),
        numberCell(difference && [difference.text, element("small", {}, difference.interval)], "by", "value"),
        axis && rangeCell(axis, column.share && difference ? [[tone, difference.value, difference.ci95]] : []),
        numberCell(verdictOf(column, difference)),
      ];
    },
  };
}

function verdictOf(column, difference) {
  if (!difference) return soft("not compared");
  if (!difference.comparable) return [chip("undecided"), element("small", {}, "scored differently")];
  const [wins, losses, count] = difference.counts;
  if (!column.quality) return soft("not about quality");
  const detail = `p = ${difference.p}, on ${count.toLocaleString("en")} queries.`.replace("= <", "< ")
    + (difference.verdict === "undecided" && difference.detectable ? ` They could show a difference of ${difference.detectable}.` : "");
  return [chip(difference.verdict, difference.verdict, detail), element("small", {}, `${wins.toLocaleString("en")} won, ${losses.toLocaleString("en")} lost`)];
}

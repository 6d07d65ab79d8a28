// The view of slices: one score for each value of one metadata field, the worst first.

async function drawSlices(section, state, isCurrent) {
  const { task, column, score } = state;
  const facet = task.facets[state.field];
  const [runs, pair] = await Promise.all([block(`${task.number}-slices`, state.field), comparison(state)]);
  if (!isCurrent()) return;
  const list = section.querySelector(".slice-list");
  section.querySelector(".controls").hidden = !facet;
  if (!facet) return fill(list, soft("This task's samples have no metadata field to slice by."));
  setOptions(section.querySelector("[name=field]"), task.facets.map((own) => [own.field, own.field]), facet.field);
  setOptions(section.querySelector("[name=score]"), scoreOptions(state), column.label);
  const leftOut = task.slicesLeftOut.length > 0 && element("p", { class: "notice" }, `To keep this page small, ${task.slicesLeftOut.join(", and ")}.`);
  const slices = facet.values
    .map((value, index) => ({ value, figures: state.runs.map((run) => runs[run]?.figures[score]?.[index]) }))
    .filter((slice) => slice.figures.some(Boolean));
  if (!slices.length) return fill(list, leftOut || soft("No slice has this score."));

  const standing = score === task.main ? runs[state.run]?.worse ?? [] : [];
  const verdictOfSlice = ({ value }) => pair?.slices.find((own) => own[0] === score && own[1] === facet.field && own[2] === value)?.[3];
  const isWorse = (slice) => standing.includes(slice.value) || verdictOfSlice(slice) === "worse";
  const level = (slice) => (column.higher ? 1 : -1) * slice.figures.findLast(Boolean).value;
  if (!facet.ordered) slices.sort((one, other) => isWorse(other) - isWorse(one) || level(one) - level(other));
  const ends = slices.flatMap((slice) => slice.figures.filter(Boolean).flatMap((own) => own.ci95 ?? [own.value]));
  const axis = axisOf(column.share ? [0, 1] : [0, ...ends]);

  const row = (slice) => {
    const [before, own, verdict] = [slice.figures.at(-2), slice.figures.at(-1), verdictOfSlice(slice)];
    const where = { field: facet.field, slice: slice.value, score: column.label, sort: "worst" };
    const isPart = own && own.scored < own.count;
    return element("tr", {},
      element("th", { scope: "row" },
        samplesLink({ ...where, show: isPart ? "scored" : null }, name(slice.value)), " ",
        standing.includes(slice.value) && chip("worse than the rest", "worse"), " ",
        verdict && chip(`${verdict} than before`, verdict)),
      slice.figures.map((shown, place) => numberCell(shown ? [shown.text, element("small", {}, shown.interval)] : "not scored", state.runs.length > 1 ? ["from", "to"][place] : null, "value")),
      rangeCell(axis, slice.figures.flatMap((shown, place) => (shown ? [[toneOf(state, state.runs[place]), shown.value, shown.ci95]] : []))),
      numberCell([`n = ${(own?.scored ?? 0).toLocaleString("en")}`, isPart && element("small", {}, `${(own.count - own.scored).toLocaleString("en")} more unscored`),
        before && before.scored !== own?.scored && element("small", {}, `against ${before.scored.toLocaleString("en")} before`)], null, "soft"));
  };
  const values = state.runs.length > 1 ? state.runs.map((run) => runHeading(state, run)) : [element("th", { scope: "col", class: "num side" }, "Value")];
  fill(list, leftOut, element("p", { class: "soft meaning" }, column.meaning),
    table([element("th", { scope: "col" }, name(facet.field)), ...values, rangeHeading(axis), "Samples"], slices.map(row)));
}

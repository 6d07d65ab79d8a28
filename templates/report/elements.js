// Small parts of every view. Users' text is added only through `element`, which never parses it as HTML.

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value != null) made.setAttribute(name, value);
  }
  return fill(made, children);
}

function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return parent;
}

// A name that may wrap after its dots and commas, and so need not break inside a word.
function name(text) {
  return element("bdi", {}, text.split(/(?<=[_.,=/])(?![\d\s])/).map((part, index) => [index > 0 && element("wbr", {}), part]));
}

function chip(words, tone = words, title = null) {
  return element("span", { class: `chip ${tone}`, title }, words);
}

function soft(...children) {
  return element("span", { class: "soft" }, children);
}

function folding(title, ...children) {
  return element("details", {}, element("summary", {}, title), children);
}

function figure(value) {
  if (value && Math.abs(value) < 0.01) return value.toLocaleString("en", { maximumSignificantDigits: 2 });
  const digits = Math.abs(value) < 100 ? 3 : 0;
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

// `entries` are [value, text] pairs, or groups of them as {label, entries}.
function setOptions(select, entries, value) {
  const option = (entry) => entry.label !== undefined
    ? element("optgroup", { label: entry.label }, entry.entries.map(option))
    : element("option", { value: entry[0] }, entry[1]);
  const known = JSON.stringify(entries);
  // Options that are replaced while the list is open would close it.
  if (select.known !== known) fill(select, entries.map(option)).known = known;
  select.value = value;
}

// On a phone a row wraps, and each cell shows its `data-label` in place of the heading.
function table(headings, rows) {
  const heading = (content) => content?.tagName ? content : element("th", { scope: "col", class: "num" }, content);
  return element("table", { class: "stack" },
    element("thead", {}, element("tr", {}, headings.filter(Boolean).map(heading))),
    rows[0]?.tagName === "TBODY" ? rows : element("tbody", {}, rows));
}

function numberCell(content, label = null, style = "") {
  return element("td", { class: `num ${style}`, "data-label": label }, content);
}

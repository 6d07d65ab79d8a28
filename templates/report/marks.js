// Marks parts of a text: the evidence in a passage, faults in an answer, and the words that differ.
// A span has a `start`, an `end`, and `wrap`, which puts an element around its part.

const WORDS = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Thai}]\p{M}*|(?:(?![\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Thai}])[\p{L}\p{N}\p{M}])+/gu;
const WORDS_AND_SIGNS = new RegExp(`${WORDS.source}|\\S`, "gu");
const MOST_COMPARISONS = 4_000_000; // of words, to find those that differ

function wordsIn(text, pattern = WORDS) {
  return [...text.matchAll(pattern)].map((match) => ({ word: match[0], start: match.index, end: match.index + match[0].length }));
}

function marked(text, spans) {
  const cuts = [...new Set([0, text.length, ...spans.flatMap((span) => [span.start, span.end])])].sort((one, other) => one - other);
  return cuts.slice(1).map((end, index) => spans
    .filter((span) => span.start <= cuts[index] && end <= span.end)
    .reduce((piece, span) => span.wrap(piece), text.slice(cuts[index], end)));
}

// Case and punctuation do not count. A quote that the chunking cut is marked as far as the text has it.
function evidenceSpans(text, quotes) {
  const words = wordsIn(text);
  const own = words.map(({ word }) => folded(word));
  return quotes.flatMap((quote) => {
    const wanted = wordsIn(quote).map(({ word }) => folded(word));
    const spans = [];
    for (let offset = 1 - wanted.length; offset < own.length; offset++) {
      const [first, last] = [Math.max(offset, 0), Math.min(offset + wanted.length, own.length) - 1];
      let at = first;
      while (at <= last && own[at] === wanted[at - offset]) at++;
      if (at > last && last - first + 1 >= Math.max(Math.min(wanted.length, 2), 1)) {
        spans.push({ start: words[first].start, end: words[last].end, wrap: (piece) => element("mark", { class: "evidence" }, piece) });
      }
    }
    return spans;
  });
}

// For each of the two texts, the runs of words that are not in their longest common sequence.
function differingSpans(...texts) {
  const [old, fresh] = texts.map((text) => wordsIn(text, WORDS_AND_SIGNS));
  if (old.length * fresh.length > MOST_COMPARISONS) return [[], []];
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(fresh.length + 1));
  for (let left = old.length - 1; left >= 0; left--) {
    for (let right = fresh.length - 1; right >= 0; right--) {
      common[left][right] = old[left].word === fresh[right].word
        ? common[left + 1][right + 1] + 1 : Math.max(common[left + 1][right], common[left][right + 1]);
    }
  }
  for (let left = 0, right = 0; left < old.length && right < fresh.length;) {
    if (old[left].word === fresh[right].word) old[left++].isShared = fresh[right++].isShared = true;
    else if (common[left + 1][right] >= common[left][right + 1]) left++;
    else right++;
  }
  return [[old, "del"], [fresh, "ins"]].map(([words, tag]) => words.reduce((spans, { start, end, isShared }, index) => {
    if (!isShared && index > 0 && !words[index - 1].isShared) spans.at(-1).end = end;
    else if (!isShared) spans.push({ start, end, wrap: (piece) => element(tag, {}, piece) });
    return spans;
  }, []));
}

// The objects that a sample's metrics list under one name in their details.
function listed(scores, key) {
  return Object.entries(scores).flatMap(([metric, score]) => {
    const items = score.details?.[key];
    return Array.isArray(items) ? items.filter((entry) => entry && typeof entry === "object").map((entry) => ({ ...entry, metric })) : [];
  });
}

// The unsupported sentences, and each citation as supported or not.
function verdictSpans(answer, scores) {
  const placed = (verdicts) => verdicts.filter((verdict) => typeof verdict.sentence === "string" && verdict.sentence).flatMap((verdict) => {
    const found = [];
    for (let index = answer.indexOf(verdict.sentence); index >= 0; index = answer.indexOf(verdict.sentence, index + 1)) {
      found.push({ ...verdict, start: index, end: index + verdict.sentence.length });
    }
    return found;
  });
  const reasons = (verdicts) => verdicts.map((verdict) => `${verdict.metric}: ${verdict.reason}`).join("\n") || null;
  const cited = placed(listed(scores, "citations"));
  const citations = [...answer.matchAll(/[[［【]\s*\d+(?:\s*[,，;–-]\s*\d+)*\s*[\]］】]/g)].map((match) => {
    // A citation may follow its sentence's full stop, so it belongs to the last sentence that began.
    const numbers = match[0].match(/\d+/g).map(Number);
    const begun = cited.filter((citation) => citation.start <= match.index && numbers.includes(citation.passage));
    const own = begun.filter((citation) => citation.start === Math.max(...begun.map((other) => other.start)));
    const tone = !own.length ? "" : own.every((citation) => citation.supported) ? "pass" : "fail";
    const wrap = (piece) => element("span", { class: `citation ${tone}`, title: reasons(own) }, piece);
    return { start: match.index, end: match.index + match[0].length, wrap };
  });
  const faults = placed(listed(scores, "claims").filter((claim) => claim.supported === false));
  const sentences = [...Map.groupBy(faults, (fault) => `${fault.start} ${fault.end}`).values()]
    .map((own) => ({ ...own[0], wrap: (piece) => element("mark", { class: "fail", title: reasons(own) }, piece) }));
  return [...citations, ...sentences];
}

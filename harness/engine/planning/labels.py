"""Makes sure that a task's labels and its retrieved documents can meet."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from harness.core.console import note
from harness.core.hashing import text_id
from harness.core.ids import look_alikes, namesakes
from harness.core.records import ABSENT_QUOTES, Document, Sample
from harness.core.text import words
from harness.engine.stages.corpus import Corpus
from harness.engine.stages.ids import Joins, Matching, renamed_labels, unmatched
from harness.engine.stages.stage import Stage
from harness.engine.stages.store import SampleStore

_BETWEEN_LABELS = re.compile(r"\s*[;,|]\s*|\s+(?:and|[&/+])\s+")
_ANCHOR = 3  # words by which a text is looked up
_LONG_TEXT = 12  # words; the ends of such a text may have been cut in the middle of a word


def text_labels(sample: Sample) -> dict[str, str]:
    """The text of each relevant document that the dataset gives no id."""
    by_id = {text_id(text): text for text in sample.evidence} if sample.qrels else {}
    return {id: text for id, text in by_id.items() if id in sample.qrels}


def placed_in(documents: Iterable[Document], samples: SampleStore) -> SampleStore:
    """A label that is only a text becomes the documents that hold it."""
    texts = {id: text for sample in samples for id, text in text_labels(sample).items()}
    if not texts:
        return samples
    holders = _holders(texts, documents)
    if shared := sum(len(ids) > 1 for ids in holders.values()):
        note(
            f"a reference context that several documents hold makes them all relevant ({shared:,})"
        )
    return SampleStore(renamed_labels(sample, holders) for sample in samples)


class MarkAbsentQuotes(Stage):
    """For the diagnosis. It follows the system under test, which may be sent the metadata."""

    name, metered, activity = "checking quotes", True, ""

    def __init__(self, absent: set[str]) -> None:
        self._absent = absent

    async def process(self, sample: Sample) -> None:
        if quotes := [quote for quote in sample.evidence if quote in self._absent]:
            sample.metadata = sample.metadata | {ABSENT_QUOTES: quotes}


def quote_holders(documents: Iterable[Document], samples: SampleStore) -> dict[str, list[str]]:
    """The ids of the documents that hold each quote. A note says what those without any cost."""
    quoting = [(sample.place, sample.evidence) for sample in samples if sample.evidence]
    texts = {text_id(quote): quote for _, quotes in quoting for quote in quotes if words(quote)}
    held = _holders(texts, documents)
    absent = {quote for id, quote in texts.items() if id not in held}
    if absent:
        place, first = next(
            (place, quote) for place, quotes in quoting for quote in quotes if quote in absent
        )
        shares = [
            sum(quote not in absent for quote in quotes) / len(quotes) for _, quotes in quoting
        ]
        note(
            f"{place}: no document of the corpus holds the quote '{' '.join(first.split()):.60}' "
            f"({len(absent):,} in all). Such quotes count as missed, so the best evidence_recall "
            f"possible is {sum(shares) / len(shares):.4f}"
        )
    return {quote: held.get(id, []) for id, quote in texts.items()}


def _holders(texts: dict[str, str], documents: Iterable[Document]) -> dict[str, list[str]]:
    """One pass over the corpus, however many texts there are. Case and punctuation do not count."""
    by_anchor: defaultdict[tuple[str, ...], list[tuple[str, list[str]]]] = defaultdict(list)
    for id, text in texts.items():
        if wanted := words(text):
            wanted = wanted[1:-1] if len(wanted) > _LONG_TEXT else wanted
            by_anchor[tuple(wanted[:_ANCHOR])].append((id, wanted))
    lengths = set(map(len, by_anchor))
    holders: defaultdict[str, dict[str, None]] = defaultdict(dict)
    whole: dict[str, list[str]] = {}
    for document in documents:
        if (id := text_id(document.text)) in texts or (id := document.id) in texts:
            whole.setdefault(id, []).append(document.id)
        own = words(document.text)
        for length in lengths:
            for start in range(len(own)):
                for id, wanted in by_anchor.get(tuple(own[start : start + length]), ()):
                    if own[start : start + len(wanted)] == wanted:
                        holders[id][document.id] = None
    return {id: list(ids) for id, ids in holders.items()} | whole


def matched_with(corpus: Corpus, samples: SampleStore, matching: Matching) -> SampleStore:
    """The samples with the corpus's ids in their labels. Nothing has been indexed or paid for yet."""
    if all(label in corpus for sample in samples for label in sample.qrels):
        return samples
    samples = SampleStore(_as_written(sample, corpus) for sample in samples)
    labels = {label for sample in samples for label in sample.qrels}
    missing = {label for label in labels if label not in corpus}
    if matching.setting != "exact":
        alike = _meanings(missing, corpus, matching)
        if alike and matching.setting is None:
            matching.alike(min(alike), "' and '".join(alike[min(alike)]))
        elif alike:
            samples = SampleStore(renamed_labels(sample, alike) for sample in samples)
        for label in sorted(missing - alike.keys()):
            matching.check_joined(label, corpus)
        if missing == labels and not alike:
            label, id, _ = next(namesakes(labels, corpus.ids()), (min(labels), "", False))
            id = id or next(corpus.ids())
            matching.stop(unmatched(_shown(label, samples), id, "the corpus has"))
    _note_missing(samples, corpus)
    return samples


def _meanings(labels: set[str], corpus: Corpus, matching: Matching) -> dict[str, list[str]]:
    """The document that each label loosely names, or those that all its parts do, as in `A, B`."""
    parts = {label: list(filter(None, _BETWEEN_LABELS.split(label))) for label in labels}
    names = labels.union(*parts.values())
    found = look_alikes(names, corpus.ids()) | {name: [name] for name in names if name in corpus}
    joins, meanings = Joins(matching.task), dict[str, list[str]]()
    for label in sorted(labels):
        own = [label] if label in found else parts[label]
        if own and all(name in found for name in own):
            meanings[label] = [found[name][0] for name in own]
            for name in own if matching.setting == "loose" else ():
                joins.add_only(name, found[name])
    return meanings


def _as_written(sample: Sample, corpus: Corpus) -> Sample:
    """A table's cell `12|3` is read as two ids and `7.0` as `7`, but the corpus may have that very id."""
    labels = list(sample.qrels)
    if all(label in corpus for label in labels):
        return sample
    for mark in (",", ", ", ";", "; ", "|") if len(labels) > 1 else ():
        if (cell := mark.join(labels)) in corpus:
            return renamed_labels(sample, {label: [cell] for label in labels})
    numbers = (label for label in labels if label.isdigit() and label not in corpus)
    return renamed_labels(sample, {id: [f"{id}.0"] for id in numbers if f"{id}.0" in corpus})


def _note_missing(samples: Sequence[Sample], corpus: Corpus) -> None:
    relevant = [[doc for doc, grade in sample.qrels.items() if grade > 0] for sample in samples]
    missing = {doc for docs in relevant for doc in docs if doc not in corpus}
    if missing:
        shares = [sum(doc not in missing for doc in docs) / len(docs) for docs in relevant if docs]
        pairs = namesakes(missing, corpus.ids())
        hint = next((f". The label '{label}' may mean '{id}'" for label, id, _ in pairs), "")
        note(
            f"the qrels name documents that the corpus lacks ({len(missing):,}, such as "
            f"'{_shown(min(missing), samples)}'). They count as missed: the best recall possible is "
            f"{sum(shares) / len(shares):.4f}{hint}"
        )


def _shown(label: str, samples: Sequence[Sample]) -> str:
    """A label as the user's file has it."""
    text = next(filter(None, (text_labels(sample).get(label) for sample in samples)), None)
    return f"{' '.join(text.split()):.60}..." if text else label

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from harness import Passage, Role, Sample, Scale, Score, metric
from harness.text import composed, words

_LONGEST_REMEMBERED = 5000  # characters


@metric(needs=["contexts", "evidence"], scale=Scale(0, 1), role=Role("quotes_found", 1))
def evidence_recall(sample: Sample) -> Score:
    """The share of the quotes labelled as evidence that are in the passages given to the generator."""
    texts = [_normalized(text) for text in _joined_chunks(sample.context)]
    quotes = ((quote, _normalized(quote)) for quote in sample.evidence)
    missing = [quote for quote, wanted in quotes if not any(wanted in text for text in texts)]
    found = len(sample.evidence) - len(missing)
    values = {"evidence_recall": found / len(sample.evidence)}
    reason = f"quotes in the context: {found} of {len(sample.evidence)}"
    passages = [_normalized(text) for text in sample.contexts]
    cut = [quote for quote in sample.evidence if _is_cut(_normalized(quote), passages)]
    details = {"missing": missing} | ({"cut": cut} if cut else {})
    return Score(values=values, reason=reason, details=details)


def _is_cut(quote: str, passages: list[str]) -> bool:
    """No passage has the quote, but one ends with its start and others go on from there."""
    if any(quote in passage for passage in passages):
        return False
    # Without spaces, since some chunkers cut inside a word.
    quote, *texts = (text.replace(" ", "") for text in (quote, *passages))
    starts = [(_offsets(quote, text), len(text)) for text in texts if text]
    spans = sorted((start, start + length) for offsets, length in starts for start in offsets)
    reach = 0
    for start, end in spans:
        if start <= reach and (start > 0 or end < len(quote)):  # as "room 142" is no "room 14"
            reach = max(reach, end)
    return 0 < len(quote) <= reach


def _offsets(quote: str, text: str) -> Iterator[int]:
    """Each place, from the quote's start, at which the text can begin and agree with the quote."""
    for start in _places(quote, text[0]):
        if text.startswith(quote[start : start + len(text)]):
            yield start
    tail = text[1 - len(quote) :] if len(quote) > 1 else ""
    for start in _places(tail, quote[:1]):
        if quote.startswith(tail[start:]):
            yield len(tail) - start - len(text)


def _places(text: str, character: str) -> Iterator[int]:
    return (found.start() for found in re.finditer(re.escape(character), text))


def _normalized(text: str) -> str:
    """Without case and punctuation. The outer spaces keep a quote from matching inside a word."""
    return _spaced(text) if len(text) <= _LONGEST_REMEMBERED else _spaced.__wrapped__(text)


@lru_cache(maxsize=1000)  # many queries retrieve the same passage
def _spaced(text: str) -> str:
    return f" {' '.join(words(text)) or composed(text)} "


def _joined_chunks(passages: list[Passage]) -> list[str]:
    """The texts, with neighbouring chunks joined, so that a quote may cross their border."""
    texts: list[str] = []
    # By document, and by the gap that two neighbours may have between them.
    chunks: defaultdict[tuple[str, int], list[tuple[int, str]]] = defaultdict(list)
    for passage in passages:
        text, place = passage.text or "", passage.metadata if passage.id != passage.doc_id else {}
        if isinstance(start := place.get("bare_start"), int):  # of the user's own chunker
            chunks[passage.doc_id, 1].append((start, " ".join(words(text))))
        elif isinstance(start := place.get("start"), int):
            chunks[passage.doc_id, 0].append((start, text))
        else:
            texts.append(text)
    for (_, gap), parts in chunks.items():
        end = -2
        for start, text in sorted(parts):
            if start > end + gap:
                texts.append("")
            texts[-1] += " " * (start > end) + text[max(end - start, 0) :]
            end = max(end, start + len(text))
    return texts

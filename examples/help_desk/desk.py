"""A made-up ferry company's help desk, to stand in for your system. It needs no model and no key."""

import re
from itertools import product
from typing import Any

STARTS = ("Ash", "Birch", "Crow", "Elder", "Fern", "Gull", "Hazel", "Otter", "Rowan", "Tern")
ISLANDS = [start + end for start, end in product(STARTS, ("holm", "ness", "say", "wick"))]
QUAYS = ("Northgate", "Saltworks", "Ropewalk", "Millpond", "Coalyard", "Customs", "Boatyard")
GUESS = "Yes, that is free of charge."
SYNONYMS = {"dog": "pets", "cat": "pets", "puppy": "pets"}


def facts(island: str) -> dict[str, str]:
    """The sentences of an island's page, by subject."""
    n = ISLANDS.index(island)
    return {
        "quay": f"Boats for {island} use the quay at {QUAYS[n % len(QUAYS)]}.",
        "times": f"The first ferry to {island} leaves at {6 + n % 4}:{10 + n}.",
        "fares": f"An adult ticket to {island} costs {8 + n % 9} crowns.",
        "pets": f"Pets travel to {island} on deck, for {2 + n % 3} crowns.",
        "food": f"The cafe on {island} serves lunch until {2 + n % 3} o'clock.",
        "beds": f"The hostel on {island} has {12 + n} beds.",
    }


PASSAGES = [
    *({"doc_id": f"{name}.md", "text": text} for name in ISLANDS for text in facts(name).values()),
    *(
        {"doc_id": f"{quay}.md", "text": f"Drivers can park in lot {lot} at {quay}."}
        for lot, quay in enumerate(QUAYS, 1)
    ),
]


def overlap(query: str, text: str) -> int:
    """Shared words. A name counts double."""
    names = re.findall(r"(?<= )[A-Z]\w{3,}", query)
    words = set(re.findall(r"\w{4,}", query.lower())) & set(re.findall(r"\w+", text.lower()))
    return len(words) + sum(name in text for name in names)


def search(query: str, count: int = 3) -> list[dict[str, str]]:
    return sorted(PASSAGES, key=lambda passage: -overlap(query, passage["text"]))[:count]


def ask(query: str, synonyms: bool = False) -> dict[str, Any]:
    """Quotes the best passage. Its fault: if that shares only the island's name, it guesses."""
    if synonyms:
        query = re.sub(r"\w+", lambda word: SYNONYMS.get(word[0], word[0]), query)
    hits = search(query)
    best = hits[0]["text"]
    return {"answer": best if overlap(query, best) > 2 else GUESS, "passages": hits}

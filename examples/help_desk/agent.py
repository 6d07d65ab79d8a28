"""An agent for the help desk, to stand in for yours. It searches, and it books seats."""

import re
from typing import Any

from desk import QUAYS, search


def ask(query: str, searches: int = 1) -> dict[str, Any]:
    """The searches share four passages, so that searching twice does not simply return more."""
    if query.startswith("Book"):
        return book(query)
    steps = []
    for _ in range(searches):
        hits = search(query, 4 // searches)
        steps.append({"name": "search", "input": {"query": query}, "passages": hits})
        if quay := next((name for name in QUAYS if name in hits[0]["text"]), None):
            query = f"Where to park at {quay}"
    return {"answer": hits[0]["text"], "steps": steps}


def book(query: str) -> dict[str, Any]:
    """Its fault: it reads "3 seats", but not "three seats"."""
    number = re.search(r"\d+", query)
    order = {"island": query.split()[-1].rstrip("."), "seats": int(number[0]) if number else 1}
    return {"answer": "Booked.", "steps": [{"name": "book", "input": order, "output": "confirmed"}]}

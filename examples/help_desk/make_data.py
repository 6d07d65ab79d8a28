"""Writes the guides' data into the working directory. Every label and rating is made by a rule."""

import json
import random
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from desk import GUESS, ISLANDS, PASSAGES, QUAYS, ask, facts, search

Row = dict[str, Any]
WORDINGS = {
    "times": ["When is the first ferry to {}?", "What time does the ferry to {} sail?"],
    "fares": ["How much is a ticket to {}?", "What does an adult pay to go to {}?"],
    "pets": ["Can I take my dog to {}?", "May my cat come to {}?", "Are pets allowed on {}?"],
    "food": ["Where can I get lunch on {}?", "Is there a cafe to eat at on {}?"],
    "beds": ["Is there a hostel to sleep in on {}?", "Are there beds for the night on {}?"],
}
dice = random.Random(1)
QUESTIONS = [
    {
        "id": f"{island}-{subject}",
        "question": dice.choice(wordings).format(island),
        "reference": facts(island)[subject],
        "source_id": f"{island}.md",
        "source_quote": facts(island)[subject],
    }
    for island in ISLANDS
    for subject, wordings in WORDINGS.items()
]


def answers() -> Iterator[Row]:
    """Some answer the question, some decline, and some only send the asker elsewhere."""
    for row in QUESTIONS:
        replies = [row["reference"], "I do not know.", "Please ask at the harbour office."]
        (answer,) = dice.choices(replies, weights=[2, 1, 1])
        yield {"id": row["id"], "query": row["question"], "answer": answer}


def traces() -> Iterator[Row]:
    """In the form of Langfuse's API. Most users rate a guess down, and most rate a quote up."""
    contacts = [*[""] * 18, " I am at ann@example.org", " Call me on (415) 555-0132"]
    for number, row in enumerate(QUESTIONS):
        query = row["question"] + dice.choice(contacts)
        reply = ask(query)
        step = {"id": "s", "type": "TOOL", "name": "search_docs", "input": query}
        liked = dice.random() < (0.1 if reply["answer"] == GUESS else 0.95)
        rating = {"name": "thumbs", "source": "API", "value": int(liked)}
        yield {
            "id": f"trace-{number}",
            "timestamp": str(datetime(2026, 6, 1, tzinfo=UTC) + timedelta(minutes=number)),
            "input": query,
            "output": reply["answer"],
            "observations": [step | {"output": search(query)}],
            "scores": [rating] if dice.random() < 0.7 else [],
        }
    yield {"id": "health-check", "timestamp": "2026-06-02T00:00:00Z", "input": None}


def trips() -> Iterator[Row]:
    """Where to park takes two pages: the island's names the quay, and the quay's has the lot."""
    for number, island in enumerate(ISLANDS):
        page, quay = f"{island}.md", f"{QUAYS[number % len(QUAYS)]}.md"
        yield {"question": f"How much is a ticket to {island}?", "hops": [[page]]}
        yield {"question": f"Where do I park for boats to {island}?", "hops": [[page], [quay]]}


def bookings() -> Iterator[Row]:
    for island in ISLANDS:
        written, seats = dice.choice([("2", 2), ("3", 3), ("4", 4), ("three", 3)])
        call = {"name": "book", "arguments": {"island": island, "seats": seats}}
        yield {"question": f"Book {written} seats to {island}.", "expected_tools": [call]}


def write(name: str, rows: Iterable[Row]) -> None:
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


if __name__ == "__main__":
    Path("pages").mkdir(exist_ok=True)
    for page in {passage["doc_id"] for passage in PASSAGES}:
        texts = [passage["text"] for passage in PASSAGES if passage["doc_id"] == page]
        Path("pages", page).write_text(" ".join(texts) + "\n", encoding="utf-8")
    write("questions.jsonl", QUESTIONS)
    for rows in (answers, traces, trips, bookings):
        write(f"{rows.__name__}.jsonl", rows())

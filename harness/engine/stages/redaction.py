"""Applies a job's `redact` to documents and samples."""

from dataclasses import dataclass, replace

from harness.core.hashing import text_id
from harness.core.personal_data import Redactor
from harness.core.records import Document, Passage, Sample
from harness.engine.stages.stage import Stage


def redacted_document(redactor: Redactor, document: Document) -> Document:
    text, metadata = redactor.text(document.text), redactor.value(document.metadata)
    return replace(document, id=_document_id(redactor, document.id), text=text, metadata=metadata)


def redacted_sample(redactor: Redactor, sample: Sample) -> Sample:
    fields = sample.model_dump(mode="json", exclude={"scores", "usage"})
    safe = Sample.model_validate(
        redactor.value(fields) | {"usage": sample.usage, "place": sample.place}
    )
    # An id that is made from a text must follow it, or a label would miss the same text found again.
    texts = zip([*sample.contexts, *sample.evidence], [*safe.contexts, *safe.evidence], strict=True)
    ids = {text_id(old): text_id(new) for old, new in texts if old != new}

    def new_id(id: str) -> str:
        return ids.get(id) or _document_id(redactor, id)

    safe.qrels = {new_id(id): grade for id, grade in sample.qrels.items()}
    safe.hops = sample.hops and [list(map(new_id, hop)) for hop in sample.hops]
    for old, new in zip(_passages(sample), _passages(safe), strict=True):
        new.id, new.doc_id = new_id(old.id), new_id(old.doc_id)
    return safe


def _passages(sample: Sample) -> list[Passage]:
    hits = [hit for holder in (sample, *(sample.steps or ())) for hit in holder.passages or ()]
    return [*hits, *(sample.missed_passages or ())]


def _document_id(redactor: Redactor, id: str) -> str:
    """A number is taken for a mere id, which must go on matching those of a run file."""
    return id if id.isdigit() else redactor.text(id)


@dataclass(frozen=True)
class Redaction(Stage):
    """Follows each stage that brings in text from outside."""

    redactor: Redactor
    name, metered, runs_on_workers = "redaction", True, True

    @property
    def activity(self) -> str:
        return ""

    async def process(self, sample: Sample) -> None:
        vars(sample).update(vars(redacted_sample(self.redactor, sample)))

    apply = process  # also of a failed sample, whose error may quote a reply

"""The records that pass through a run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

Json = dict[str, Any]
# Limited, because trec_eval's memory grows with the largest grade.
Grade = Annotated[int, Field(ge=-1000, le=1000)]
# In the `labels` column of a test set that a model wrote.
MODEL_LABELLED = "model-labelled"
RULE_MADE = "rule-made, easier than real questions"

# In a sample's metadata: those of its quotes that no document of the corpus holds.
ABSENT_QUOTES = "quotes_not_in_corpus"
# In the metadata of a missed passage: its place among the hits, and whether it has a missing quote.
RANK, HAS_EVIDENCE = "rank", "has_evidence"


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Passage(Record):
    """A retrieved document, or a chunk of one. qrels match `doc_id`, which is `id` by default."""

    id: str
    doc_id: str = ""
    text: str | None = None
    score: float | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _default_doc_id(self) -> Self:
        if not self.doc_id:
            self.doc_id = self.id
        return self


class Turn(Record):
    role: Literal["system", "user", "assistant"]
    content: str


class Step(Record):
    """One thing that an agent did. Only a search has `passages`."""

    kind: Literal["search", "tool", "model"]
    name: str = ""
    input: JsonValue = None
    output: JsonValue = None
    passages: list[Passage] | None = None
    error: str | None = None
    latency_ms: float | None = None


class ExpectedTool(Record):
    """A call that a good answer makes, or just its name. Arguments left out may have any value."""

    name: str = Field(min_length=1)
    arguments: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class Score(Record):
    """One metric's outcome for one sample. Only a `scored` one has values."""

    status: Literal["scored", "skipped", "failed"] = "scored"
    values: dict[str, float] = Field(default_factory=dict)
    reason: str | None = None
    details: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def skipped(cls, reason: str) -> Self:
        """The metric does not apply to this sample."""
        return cls(status="skipped", reason=reason)


class JudgeLabels(Record):
    """Model-labelled grades for hits that a sample's own qrels do not mention, or why it has none."""

    qrels: dict[str, Grade] = Field(default_factory=dict)
    reasons: dict[str, str] = Field(default_factory=dict)
    error: str | None = None


class BaselineAnswer(Record):
    """What the baseline answered to a sample's query, and the passages that it had."""

    answer: str
    contexts: list[str] = Field(default_factory=list)


class Sample(Record):
    """One run of one query. The dataset starts it, and each stage fills in its part."""

    id: str = ""
    run: int = Field(default=1, ge=0)
    group: str = ""
    query: str = ""
    history: list[Turn] = Field(default_factory=list)
    passages: list[Passage] | None = None
    # For the report: passages that the labels ask for, and that the context lacks.
    missed_passages: list[Passage] | None = None
    steps: list[Step] | None = None
    answer: str | None = None
    references: list[str] = Field(default_factory=list)
    answerable: bool | None = None
    qrels: dict[str, Grade] = Field(default_factory=dict)
    judge_labels: JudgeLabels | None = None
    evidence: list[str] = Field(default_factory=list)
    hops: list[Annotated[list[str], Field(min_length=1)]] | None = None  # document ids of each
    expected_tools: list[ExpectedTool] | None = None  # an empty list means that none is called
    metadata: dict[str, Any] = Field(default_factory=dict)
    error: str | None = None
    latency_ms: float | None = None
    usage: dict[str, int] | None = None
    scores: dict[str, Score] = Field(default_factory=dict)
    baseline: BaselineAnswer | None = Field(default=None, exclude=True, repr=False)
    place: str = Field(default="", exclude=True, repr=False)  # file and line, for messages
    # Worked out from the other samples of the group, if a metric needs them.
    earlier_passages: list[Passage] | None = Field(default=None, exclude=True, repr=False)
    is_last_turn: bool | None = Field(default=None, exclude=True, repr=False)

    @property
    def context(self) -> list[Passage]:
        """The passages that the generator and the judges see: only these keep their text."""
        return [passage for passage in self.passages or () if passage.text is not None]

    @property
    def contexts(self) -> list[str]:
        """The texts of `context`, best first."""
        return [passage.text or "" for passage in self.context]

    @property
    def ranking(self) -> list[str]:
        """Document ids, best first. A document ranks by its best chunk."""
        return list(dict.fromkeys(passage.doc_id for passage in self.passages or ()))

    @property
    def found(self) -> list[str]:
        """`ranking`, then the ids of the documents that only a search among the `steps` found."""
        searched = (hit.doc_id for step in self.steps or () for hit in step.passages or ())
        return list(dict.fromkeys([*self.ranking, *searched]))


def passages_of(steps: list[Step]) -> list[Passage] | None:
    """Copies of what the searches found, in order and each once. None if a part is unknown."""
    if any(step.kind == "search" and step.passages is None and not step.error for step in steps):
        return None
    searches = [step.passages for step in steps if step.passages is not None]
    distinct: dict[tuple[str, str, str | None], Passage] = {}
    for hit in (hit for search in searches for hit in search):
        distinct.setdefault((hit.id, hit.doc_id, hit.text), hit)
    return [hit.model_copy() for hit in distinct.values()] if searches else None


def context_depth(sample: Sample, context_k: int | None) -> int:
    """How many of its passages were the context. Without `context_k`, those with a text, or else all."""
    count = len(sample.passages or ())
    return min(context_k or len(sample.context) or count, count)


def unused_fields(sample: Sample) -> set[str]:
    """What only some samples have. It is left out of the other samples' files and hashes."""
    optional = ("steps", "hops", "expected_tools", "missed_passages")
    return {name for name in optional if getattr(sample, name) is None}


def only_generation_failed(sample: Sample) -> bool:
    """Its passages were found before the failure, so they can be scored."""
    return sample.passages is not None and (sample.error or "").startswith("generation failed")


@dataclass(frozen=True, slots=True)
class Document:
    """One entry of a corpus. `place` is its file and line, for messages."""

    id: str
    text: str
    metadata: dict[str, Any] = field(default_factory=dict)
    place: str = ""


@dataclass(frozen=True)
class Dataset:
    """What a dataset plugin returns. The corpus is read once, and only if the job retrieves."""

    samples: Iterable[Sample]
    corpus: Iterable[Document] | None = None
    # True if the samples' passages are their labels, on which retrieval metrics would be perfect.
    gold_passages: bool = False
    ignore_identical_ids: bool = False


@dataclass(frozen=True)
class Reply:
    """The text that a model or a generator gave, and what it took."""

    text: str
    latency_ms: float | None = None
    usage: dict[str, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Response:
    """What a system that retrieves for itself gave: an answer, passages (best first), or both."""

    answer: str | None = None
    passages: list[Passage] | None = None
    latency_ms: float | None = None
    usage: dict[str, int] | None = None
    metadata: Json | None = None  # added to the sample's
    steps: list[Step] | None = None  # without `passages`, the sample gets those of the searches

"""Checks that the dataset and the stages supply the fields that are needed."""

from collections.abc import Iterable, Sequence

from harness.core.errors import JobError
from harness.core.metrics import FIELDS, Metric
from harness.core.records import Sample
from harness.engine.stages.conversations import Conversations
from harness.engine.stages.generation import Generation, Repeats
from harness.engine.stages.retrieval import Retrieval
from harness.engine.stages.stage import BulkStage, Stage, find_stage

_REMEDIES = {
    "passages": "; add a retriever",
    "contexts": "; add a retriever with a corpus, or give the dataset its passages. "
    "For traces, dataset.params.retrieval_tools names the tools that search",
    "answer": "; add a generator to a task of type rag",
    "steps": "; test an agent through a connector, or give the dataset its steps",
    "latency_ms": "; add a generator to a task of type rag",
}


class Available:
    """What the samples will have after these stages. Refuses a generator that lacks its input."""

    def __init__(
        self, samples: Sequence[Sample], stages: Sequence[Stage | BulkStage], gold_passages: bool
    ) -> None:
        # `check_baseline` looks after the first, and the others' stage is added if it is needed.
        self._fields, ids = {"baseline", *Conversations.supplies}, set[str]()
        for sample in samples:
            self._fields.update(name for name, is_set in FIELDS.items() if is_set(sample))
            ids.add(sample.id)
        # A generator that is given hits without their text would answer from nothing.
        texts = ["contexts"] if find_stage(stages, Retrieval) else []
        for stage in stages:
            needs = [*stage.generator.needs, *texts] if isinstance(stage, Generation) else []
            if problem := self._missing(needs):
                raise JobError(problem)
            self._fields.update(stage.supplies)
        self._gold_passages = gold_passages
        self._has_repeats = len(ids) < len(samples) or bool(find_stage(stages, Repeats))

    def has(self, field: str) -> bool:
        return field in self._fields

    def why_not(self, metric: Metric) -> str | None:
        """Why the metric cannot be scored, if it cannot."""
        if missing := self._missing(metric.fields):
            return missing
        if self._gold_passages and _grades_retrieval(metric):
            return "needs a retriever: the dataset's passages are the labelled ones"
        if metric.scope == "runs" and not self._has_repeats:
            return "needs several runs of a query; set pipeline.repeat to 2 or more"
        return None

    def _missing(self, fields: Iterable[str]) -> str | None:
        name = next((name for name in fields if name not in self._fields), None)
        return name and f"needs `{name}`, which no sample has{_REMEDIES.get(name, '')}"


def _grades_retrieval(metric: Metric) -> bool:
    """Whether it checks passages against labels. Gold passages would always get full marks."""
    fields = {*metric.fields}
    by_words = "references" in fields and "answer" not in fields and not metric.models
    return bool({"passages", "contexts"} & fields and ({"qrels", "evidence"} & fields or by_words))

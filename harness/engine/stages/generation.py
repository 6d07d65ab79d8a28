"""The generation stage."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from harness.core.console import note
from harness.core.records import Passage, Response, Sample, Step, passages_of
from harness.core.redaction import scrub, without_secrets
from harness.engine.stages.missed import keep_context
from harness.engine.stages.retrieval import RETRIEVAL_FAILED
from harness.engine.stages.stage import BulkStage, Stage
from harness.engine.stages.store import SampleStore
from harness.gateway.services import ServiceError
from harness.gateway.traffic.echoes import json_without_secrets
from harness.plugin.protocols import Generator


@dataclass(frozen=True)
class Repeats(BulkStage):
    """Makes a sample for each run of each query. It follows retrieval, which runs once a query."""

    count: int
    name, metered = "repeats", True

    async def run(self, samples: SampleStore) -> SampleStore:
        return SampleStore(
            sample.model_copy(update={"run": run})
            for sample in samples
            for run in range(1, self.count + 1)
        )


class Generation(Stage):
    name, runs_on_workers = "generation", True

    def __init__(
        self,
        generator: Generator,
        context_k: int | None,
        ignore_identical_ids: bool,
        fields: frozenset[str],  # of the dataset's metadata
    ) -> None:
        self.generator, self.metered, self.fields = generator, generator.metered, fields
        self.supplies = (*generator.supplies, "latency_ms", "usage")
        self._context_k, self.ignore_identical_ids = context_k, ignore_identical_ids

    @property
    def activity(self) -> str:
        return "answering" if "answer" in self.supplies else "searching"

    def clear(self, sample: Sample) -> None:
        sample.answer = sample.steps = sample.latency_ms = sample.usage = None
        if self.generator.retrieves:
            sample.passages = sample.missed_passages = sample.error = None
        elif not (sample.error or "").startswith(RETRIEVAL_FAILED):
            sample.error = None

    async def process(self, sample: Sample) -> None:
        try:
            reply = await self.generator.generate(sample)
        except ServiceError as error:
            sample.latency_ms = error.latency_ms
            raise
        if isinstance(reply, Response):
            self._take(sample, reply)
        else:
            sample.answer = reply.text
        sample.latency_ms, sample.usage = reply.latency_ms, reply.usage
        # The gateway has done this, but not for a plugin's own calls, nor in an older cache.
        sample.answer = sample.answer and without_secrets(sample.answer)

    def check(self, sample: Sample) -> None:
        """A generator's reply is taken as it is."""

    async def finish(self, samples: Iterable[Sample]) -> None:
        if self.generator.retrieves and "passages" in self.supplies:
            _note_likely_mistakes(samples)

    def _take(self, sample: Sample, response: Response) -> None:
        sample.answer = response.answer
        for name, value in (response.metadata or {}).items():
            # Slices are by the dataset's fields, so the system may not even fill a gap in one.
            if name not in self.fields:
                sample.metadata = sample.metadata | {name: value}
            elif sample.metadata.get(name) != value:
                note(f"the system's metadata '{name}' is left out, since the dataset has its own")
        passages = response.passages
        if response.steps is not None:
            sample.steps = [self._step(sample, step) for step in response.steps]
            if passages is None and "passages" in self.supplies:
                passages = passages_of(response.steps)
        if passages is not None:
            sample.passages = self._hits(sample, passages)
            if self._context_k:
                keep_context(sample, self._context_k)

    def _step(self, sample: Sample, step: Step) -> Step:
        # A tool's arguments and errors may quote a key, and a plugin's calls bypass the gateway.
        texts = json_without_secrets(step.model_dump_json(exclude={"passages", "kind"}))
        passages = step.passages and self._hits(sample, step.passages)
        error = step.error and scrub(step.error)
        return Step(**json.loads(texts) | {"kind": step.kind, "passages": passages, "error": error})

    def _hits(self, sample: Sample, passages: list[Passage]) -> list[Passage]:
        return [
            passage.model_copy()
            for passage in passages
            if not (self.ignore_identical_ids and passage.doc_id == sample.id)
        ]


class DryRunGenerator(Generator):
    """In a dry run, replaces a generator that might send something."""

    def __init__(self, real: Generator) -> None:
        self.needs, self.supplies, self.retrieves = real.needs, real.supplies, real.retrieves

    async def generate(self, sample: Sample) -> Response:
        text = " ".join([sample.query, *sample.contexts])[:200]
        passages = [Passage(id="1", text=text)] if "passages" in self.supplies else None
        return Response(answer=text, passages=passages, latency_ms=0)


def _note_likely_mistakes(samples: Iterable[Sample]) -> None:
    """A mistake in a connector's settings gives scores of 0 that look like the system's own."""
    found, counts = False, Counter[str]()
    for sample in samples:
        counts["failed" if sample.error else "absent" if sample.passages is None else "given"] += 1
        counts["with text"] += bool(sample.context)
        found = found or bool(sample.passages)
        counts["of tools"] += sample.expected_tools is not None and not sample.qrels
    if not found and counts["of tools"]:
        return  # an agent that is only tested on its calls need not search
    if not found and counts["given"] + counts["absent"]:
        note("the system returned no passage for any query; `response` says where to look")
    elif counts["absent"]:
        note(
            f"{counts['absent']:,} replies have no list of passages, so their retrieval is not "
            "scored. If that means none were found, set response.passages to 'NAME || `[]`'"
        )
    if found and not counts["with text"]:
        note("the system's passages have no text; if they should, `response.text` says where")

"""The generation stage."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.console import note
from harness.errors import JobError, describe
from harness.gateway.services import ServiceError
from harness.protocols import Generator
from harness.records import Passage, Response, Sample
from harness.redaction import scrub
from harness.stages.retrieval import keep_context
from harness.stages.store import SampleStore


@dataclass(frozen=True)
class Generation:
    generator: Generator
    repeat: int
    context_k: int | None
    ignore_identical_ids: bool

    def runs(self, samples: SampleStore) -> SampleStore:
        """One sample for each run of each query."""
        if self.repeat == 1:
            return samples
        return SampleStore(
            sample.model_copy(update={"run": run, "scores": {}})
            for sample in samples
            for run in range(1, self.repeat + 1)
        )

    async def answer(self, sample: Sample) -> None:
        if sample.error:
            return
        try:
            reply = await self.generator.generate(sample)
            if isinstance(reply, Response):
                self._take(sample, reply)
            else:
                sample.answer, sample.usage = reply.text, reply.usage
            sample.latency_ms = reply.latency_ms
        except JobError:
            raise
        except Exception as error:
            sample.error = scrub(f"generation failed: {describe(error)}")
            sample.latency_ms = error.latency_ms if isinstance(error, ServiceError) else None

    def review(self, samples: Iterable[Sample]) -> None:
        """Zeros that come from a mistake in the job must not pass for the system's."""
        found, labelled, returned = set[str](), set[str](), False
        for sample in samples if self.generator.retrieves else ():
            if sample.passages is not None:
                returned = True
                found.update(sample.ranking)
                labelled.update(sample.qrels)
        if returned and not found:
            note("the system returned no passage for any query; check where the job looks for them")
        elif labelled and not labelled & found:
            note(
                f"no passage has the id of a labelled document: the system gives ids such as "
                f"'{min(found)}', and the labels '{min(labelled)}'. Scores that use qrels are 0"
            )

    def _take(self, sample: Sample, response: Response) -> None:
        sample.answer = response.answer
        if response.passages is not None:
            sample.passages = [
                passage.model_copy()
                for passage in response.passages
                if not (self.ignore_identical_ids and passage.doc_id == sample.id)
            ]
            if self.context_k:
                keep_context(sample, self.context_k)


class StandIn(Generator):
    """In a dry run, replaces a generator that might send something."""

    def __init__(self, real: Generator) -> None:
        self.needs, self.supplies, self.retrieves = real.needs, real.supplies, real.retrieves

    async def generate(self, sample: Sample) -> Response:
        text = " ".join([sample.query, *sample.contexts])[:200]
        passages = [Passage(id="1", text=text)] if "passages" in self.supplies else None
        return Response(answer=text, passages=passages, latency_ms=0)

"""The generation stage."""

from dataclasses import dataclass

from harness.errors import JobError, describe
from harness.protocols import Generator
from harness.records import Reply, Sample
from harness.redaction import scrub


@dataclass(frozen=True)
class Generation:
    generator: Generator
    repeat: int

    def runs(self, samples: list[Sample]) -> list[Sample]:
        """One sample for each run of each query."""
        if self.repeat == 1:
            return samples
        return [
            sample.model_copy(update={"run": run, "scores": {}})
            for sample in samples
            for run in range(1, self.repeat + 1)
        ]

    async def answer(self, sample: Sample) -> None:
        if sample.error:
            return
        try:
            reply = await self.generator.generate(sample)
            sample.answer, sample.latency_ms, sample.usage = (
                reply.text,
                reply.latency_ms,
                reply.usage,
            )
        except JobError:
            raise
        except Exception as error:
            sample.error = scrub(f"generation failed: {describe(error)}")


class StandIn(Generator):
    """In a dry run, replaces a generator that might send something."""

    async def generate(self, sample: Sample) -> Reply:
        return Reply(" ".join([sample.query, *sample.contexts])[:200], latency_ms=0)

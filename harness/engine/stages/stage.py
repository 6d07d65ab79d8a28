"""The two kinds of stage, and how samples pass through a list of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, Protocol, TypeVar

from pydantic import ValidationError

from harness.core.errors import JobError, describe
from harness.core.progress import Advance, progress
from harness.core.records import Sample, only_generation_failed
from harness.core.redaction import scrub
from harness.engine.stages.pool import in_batches, together
from harness.engine.stages.store import SampleStore
from harness.gateway.embedder import InputType

StageT = TypeVar("StageT")


class _AnyStage:
    name = "a stage"  # in progress lines and errors
    supplies: Sequence[str] = ()  # the fields of a sample that it fills
    metered = False  # true if every call that it makes goes through the gateway

    def clear(self, sample: Sample) -> None:
        """Drop what the dataset has in the fields that this stage fills."""

    async def finish(self, samples: Iterable[Sample]) -> None:
        """Called with all the task's samples when no more will come, perhaps twice."""


class BulkStage(_AnyStage, ABC):
    """A step on all samples at once. It starts when the stages before it have ended."""

    @abstractmethod
    async def run(self, samples: SampleStore) -> SampleStore: ...


class Stage(_AnyStage, ABC):
    """A step on one sample. `name`, `supplies`, `metered` and `process` are public.

    A sample goes on to the next stage as soon as this one is done with it.
    """

    runs_on_workers = False
    needs_all_runs = False  # true if all runs of a query must be in one batch

    @abstractmethod
    async def process(self, sample: Sample) -> None:
        """Change the sample in place. Any exception but `JobError` fails this sample alone."""

    @property
    def activity(self) -> str:
        return self.name

    async def apply(self, sample: Sample) -> None:
        try:
            if not sample.error:
                await self.process(sample)
            elif only_generation_failed(sample) and {"passages", "contexts"} & {*self.supplies}:
                sample.passages = None  # they are not those that this stage would have left
        except JobError:
            raise
        except Exception as error:
            sample.error = scrub(f"{self.name} failed: {describe(error)}")
        self.check(sample)

    def check(self, sample: Sample) -> None:
        """Assignments are not validated, and a wrong type would crash the run much later."""
        try:
            Sample.model_validate(vars(sample))
        except ValidationError as invalid:
            error = invalid.errors()[0]
            field = ".".join(map(str, error["loc"]))
            raise JobError(f"{self.name} left a wrong value in {field}: {error['msg']}") from None

    async def finish_batch(self, samples: list[Sample]) -> None:
        """Called when every sample of a batch has been processed."""


class Workers(Protocol):
    """The worker processes of a cluster, as one task uses them."""

    async def embed(self, fingerprint: str, texts: Sequence[str], role: InputType) -> Any: ...

    async def process(
        self, stages: Sequence[Stage], samples: SampleStore, advance: Advance
    ) -> SampleStore: ...


async def run_chain(
    stages: Sequence[Stage], samples: SampleStore, workers: Workers | None
) -> SampleStore:
    """Each sample passes through all these stages without waiting for the other samples."""
    for on_workers, group in groupby(stages, lambda stage: workers and stage.runs_on_workers):
        chain = list(group)
        label = " and ".join(filter(None, (stage.activity for stage in chain))) or chain[0].name
        with progress(label, len(samples)) as advance:
            if workers and on_workers:
                samples = await workers.process(chain, samples, advance)
            else:
                work = partial(process_batch, chain, advance=advance)
                samples = await in_batches(samples, work, whole_queries=needs_all_runs(chain))
    return samples


async def process_batch(
    stages: Sequence[Stage], samples: list[Sample], advance: Advance | None = None
) -> None:
    async def through_all(sample: Sample) -> None:
        for stage in stages:
            await stage.apply(sample)

    await together(samples, through_all, advance)
    for stage in stages:
        await stage.finish_batch(samples)


def needs_all_runs(stages: Iterable[Stage]) -> bool:
    return any(stage.needs_all_runs for stage in stages)


def find_stage(stages: Iterable[object], kind: type[StageT]) -> StageT | None:
    return next((stage for stage in stages if isinstance(stage, kind)), None)

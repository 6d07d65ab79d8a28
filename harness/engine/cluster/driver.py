"""Hands a run's batches to an existing Dask cluster, which schedules them and retries lost ones."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from distributed import Client, KilledWorker, Queue
from distributed.client import FutureCancelledError

from harness.core.console import note
from harness.core.errors import JobError, describe
from harness.core.progress import Advance
from harness.core.records import Sample
from harness.engine.cluster.coordination import DriverSide
from harness.engine.cluster.link import Link
from harness.engine.cluster.messages import JobMessage, StagesMessage
from harness.engine.cluster.worker import work
from harness.engine.stages.generation import Generation
from harness.engine.stages.pool import in_batches
from harness.engine.stages.scoring import Scoring
from harness.engine.stages.stage import Stage, Workers, find_stage, needs_all_runs
from harness.engine.stages.store import SampleStore
from harness.gateway.embedder import InputType
from harness.gateway.models import Gateway
from harness.gateway.traffic.limits import priority
from harness.job.file import JobFile

_SAMPLES_PER_TASK = 100
_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 120
_SECONDS_BETWEEN_CHECKS = 0.5


class Cluster:
    def __init__(
        self, address: str, files: dict[str, JobFile], gateways: dict[str, Gateway]
    ) -> None:
        """`files` and `gateways` are by variant."""
        self._address, self._files = address, files
        self._resume_id = next(iter(gateways.values())).resume_id
        self._coordination = DriverSide(gateways)
        self._links: dict[str, tuple[str, Link]] = {}  # with their workers' addresses, by queue
        self._threads = 0

    def workers(self, variant: str) -> Callable[[str], Workers]:
        return partial(_TaskWorkers, self, variant)

    @property
    def tasks_at_once(self) -> int:
        """Enough that no thread waits for its next task."""
        return 2 * max(self._threads, 2)

    async def while_connected(self, launch: Callable[[], Awaitable[None]]) -> None:
        async with AsyncExitStack() as stack:
            try:
                options = {"asynchronous": True, "set_as_default": False}
                client = Client(self._address, timeout=_SECONDS_TO_CONNECT, **options)
                self._client = await stack.enter_async_context(client)
                await self._client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
            except (OSError, ValueError) as error:
                raise JobError(f"--scheduler {self._address}: {error}") from error
            self._job = JobMessage.of(self._client.id, self._resume_id, self._files)
            inbox = await Queue(self._client.id, self._client)
            stack.callback(inbox.close)
            await self._check_workers()
            self._background = [*map(asyncio.create_task, (self._listen(inbox), self._watch()))]
            try:
                await launch()
            finally:
                for task in self._background:
                    task.cancel()
                for _, link in self._links.values():
                    link.lose()
                await asyncio.gather(*self._background, return_exceptions=True)

    async def run(self, method: str, *arguments: object) -> Any:
        # Wrapped in `partial`, so that Dask does not scan the texts and samples for nested tasks.
        task = partial(work, self._job, priority.get(), method, *arguments)
        future = self._client.submit(task, key=f"harness-{method}-{uuid.uuid4().hex}")
        outcome = asyncio.ensure_future(future)
        try:
            watched = [outcome, *self._background]
            done, _ = await asyncio.wait(watched, return_when="FIRST_COMPLETED")
            result, notes = (outcome if outcome in done else done.pop()).result()
        except (KilledWorker, FutureCancelledError, OSError, ImportError) as error:
            raise JobError(f"--scheduler {self._address}: {describe(error)}") from error
        finally:
            outcome.cancel()
        for message in notes:
            note(message)
        return result

    async def _listen(self, inbox: Any) -> None:
        while True:
            address, queue, content = await inbox.get()
            if queue not in self._links:
                outbox = await Queue(queue, self._client)
                self._links[queue] = address, Link(self._coordination, outbox.put)
            self._links[queue][1].receive(content)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
            await self._check_workers()

    async def _check_workers(self) -> None:
        """Frees the budget and the pending calls that a dead worker held."""
        links = list(self._links.values())
        alive = await self._client.nthreads()
        self._threads = sum(alive.values())
        for address, link in links:
            if address not in alive:
                link.lose()


@dataclass(frozen=True)
class _TaskWorkers:
    cluster: Cluster
    variant: str
    task: str

    async def embed(self, fingerprint: str, texts: Sequence[str], role: InputType) -> Any:
        return await self.cluster.run("embed", self.variant, self.task, fingerprint, texts, role)

    async def process(
        self, stages: Sequence[Stage], samples: SampleStore, advance: Advance
    ) -> SampleStore:
        generation, scoring = find_stage(stages, Generation), find_stage(stages, Scoring)
        message = StagesMessage(
            self.variant,
            self.task,
            generates=generation is not None,
            ignore_identical_ids=bool(generation and generation.ignore_identical_ids),
            fields=generation.fields if generation else frozenset(),
            metrics=tuple((s.name, s.config.type) for s in scoring.scorers) if scoring else (),
            dataset_format=scoring.scorers[0].dataset_format if scoring else "",
        )

        async def on_a_worker(batch: list[Sample]) -> None:
            batch[:] = await self.cluster.run("process", message, batch)
            advance(len(batch))

        at_once, whole = self.cluster.tasks_at_once, needs_all_runs(stages)
        return await in_batches(
            samples, on_a_worker, size=_SAMPLES_PER_TASK, at_once=at_once, whole_queries=whole
        )

"""Works on many samples at once."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

from harness.core.progress import Advance, progress
from harness.core.records import Sample
from harness.engine.stages.store import SampleStore
from harness.gateway.traffic.limits import priority

T = TypeVar("T")
BATCH = 1000
_ITEMS_AT_ONCE = 512


async def for_each(items: Sequence[T], work: Callable[[T], Awaitable[None]], label: str) -> None:
    with progress(label, len(items)) as advance:
        await together(items, work, advance)


async def together(
    items: Iterable[T],
    work: Callable[[T], Awaitable[None]],
    advance: Advance | None = None,
    at_once: int = _ITEMS_AT_ONCE,
) -> None:
    """The first exception ends all the work, and is raised as it is."""
    remaining = enumerate(items, priority.get())

    async def worker(first: tuple[int, T]) -> None:
        for index, item in chain([first], remaining):
            priority.set(index)
            await work(item)
            if advance:
                advance(1)

    try:
        async with asyncio.TaskGroup() as group:
            for first in islice(remaining, at_once):
                group.create_task(worker(first))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def in_batches(
    samples: SampleStore,
    work: Callable[[list[Sample]], Awaitable[None]],
    *,
    size: int | None = None,
    at_once: int = 2,
    whole_queries: bool = False,
) -> SampleStore:
    """The samples as `work` left them. Batches overlap, so that one slow call holds up no other.

    With `whole_queries`, all runs of a query are in the same batch.
    """
    done = SampleStore()

    def write(positions: list[int], batch: list[Sample]) -> None:
        for position, sample in zip(positions, batch, strict=True):
            done[position] = sample

    async def one(positions: list[int]) -> None:
        priority.set(positions[0])
        # In a thread, since a blocked event loop would inflate the latency of calls in flight.
        batch = await asyncio.to_thread(lambda: list(map(samples.copy, positions)))
        await work(batch)
        await asyncio.to_thread(write, positions, batch)

    await together(_batches(samples, size or BATCH, whole_queries), one, at_once=at_once)
    return done


def _batches(samples: SampleStore, size: int, whole_queries: bool) -> Iterator[list[int]]:
    groups: defaultdict[object, list[int]] = defaultdict(list)
    names = (sample.id for sample in samples) if whole_queries else range(len(samples))
    for position, name in enumerate(names):
        groups[name].append(position)
    batch: list[int] = []
    for positions in groups.values():
        batch += positions
        if len(batch) >= size:
            yield batch
            batch = []
    if batch:
        yield batch

"""Works on many samples at once."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from harness.console import progress
from harness.gateway.limits import position

T = TypeVar("T")
_ITEMS_AT_ONCE = 512


async def for_each(items: Sequence[T], work: Callable[[T], Awaitable[None]], label: str) -> None:
    """The first exception ends all the work, and is raised as it is."""
    remaining = enumerate(items)

    async def worker() -> None:
        for index, item in remaining:
            position.set(index)
            await work(item)
            advance(1)

    with progress(label, len(items)) as advance:
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(len(items), _ITEMS_AT_ONCE)):
                    group.create_task(worker())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

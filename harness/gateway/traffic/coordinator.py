"""Decides which calls are made: none that is cached or in flight, and none past the budget."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from harness.core.console import note
from harness.core.errors import CallError
from harness.gateway.traffic.budget import BudgetTracker
from harness.gateway.traffic.cache import Cache, Entry, KeySet
from harness.gateway.traffic.pace import Ceiling, Timetable
from harness.gateway.traffic.usage import Amount, Meter

T = TypeVar("T")
Outcomes = dict[bytes, Entry | CallError]  # by cache key
Ask = Callable[[dict[bytes, T]], Coroutine[Any, Any, Outcomes]]
_SECONDS_FOR_CALLS_IN_FLIGHT = 5


class Coordinator(Protocol):
    """`LocalCoordinator` decides in this process. A cluster's worker has one that asks the driver."""

    async def fetch(self, requests: Mapping[bytes, T], ask: Ask[T], meter: Meter) -> Outcomes:
        """An outcome for each key: from the cache, from a call in flight, or from `ask`."""

    def save(self, kind: str, meter: Meter, entries: dict[bytes, Entry]) -> None: ...

    async def book(self, meter: Meter, ceiling: Ceiling, tokens: int) -> float:
        """The seconds until a request may be sent, under the job's limits by the minute."""

    def reserve(
        self, meter: Meter, expected: Amount, max_workers: float
    ) -> AbstractAsyncContextManager[None]:
        """Wait until one more request may be sent, and hold its share of the budget meanwhile."""

    def pay(self, meter: Meter, amount: Amount) -> None: ...

    def stopped(self, reason: str, refused: bool) -> None:
        """Tell any other process that works on this run."""

    async def close(self) -> None: ...


class LocalCoordinator:
    def __init__(
        self, budget: BudgetTracker, cache: Cache, timetables: dict[Ceiling, Timetable]
    ) -> None:
        self._budget, self._cache, self._timetables = budget, cache, timetables
        self._pending: dict[bytes, asyncio.Task[Outcomes]] = {}
        self._counted: defaultdict[str, KeySet] = defaultdict(KeySet)  # by task

    async def fetch(self, requests: Mapping[bytes, T], ask: Ask[T], meter: Meter) -> Outcomes:
        cached = self._cache.get(requests)
        self._count(cached, meter, cached=True)
        wanted = [key for key in requests if key not in cached]
        if new := {key: requests[key] for key in wanted if key not in self._pending}:
            task = asyncio.create_task(self._ask(new, ask))
            self._pending.update(dict.fromkeys(new, task))
        outcomes: Outcomes = dict(cached)
        for task in {self._pending[key] for key in wanted}:
            # Shielded, so that a call that is paid for reaches the cache if its caller gives up.
            outcomes |= await asyncio.shield(task)
        return outcomes

    def save(self, kind: str, meter: Meter, entries: dict[bytes, Entry]) -> None:
        self._cache.put(kind, meter.model, entries)
        self._count(entries, meter, cached=False)

    async def book(self, meter: Meter, ceiling: Ceiling, tokens: int) -> float:
        return self._timetables.setdefault(ceiling, Timetable(ceiling)).book(tokens)

    def reserve(
        self, meter: Meter, expected: Amount, max_workers: float
    ) -> AbstractAsyncContextManager[None]:
        # Within one process, the caller's own semaphore already enforces `max_workers`.
        return self._budget.reserve(expected, meter.price)

    def pay(self, meter: Meter, amount: Amount) -> None:
        self._budget.pay(amount, meter.price)

    def stopped(self, reason: str, refused: bool) -> None:
        pass

    async def close(self) -> None:
        if calls := set(self._pending.values()):
            await asyncio.wait(calls, timeout=_SECONDS_FOR_CALLS_IN_FLIGHT)
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)

    async def _ask(self, new: dict[bytes, T], ask: Ask[T]) -> Outcomes:
        try:
            return await ask(new)
        except CallError as error:
            return dict.fromkeys(new, error)
        finally:
            for key in new:
                del self._pending[key]

    def _count(self, entries: Mapping[bytes, Entry], meter: Meter, cached: bool) -> None:
        own = self._counted[meter.task]
        others = [keys for keys in self._counted.values() if keys is not own]
        for key, entry in entries.items():
            if not own.add(key):
                continue
            if any(key in keys for keys in others):
                meter.shared.add(entry)
            else:
                meter.used([entry], cached)


def replies(outcomes: Outcomes, keys: list[bytes]) -> list[Entry]:
    """The entry for each key, in order, with its notes shown. The first failure is raised."""
    entries = []
    for key in keys:
        outcome = outcomes[key]
        if isinstance(outcome, CallError):
            raise type(outcome)(str(outcome), outcome.reply)
        entries.append(outcome)
        for message in outcome.notes:
            note(message)
    return entries

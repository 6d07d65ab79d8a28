"""Between two rounds of a job: submits the calls that were deferred, and waits for their batches."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any
from uuid import uuid4

from harness.core.console import waiting
from harness.core.errors import JobError, describe
from harness.core.figures import counted
from harness.core.hashing import digest
from harness.core.records import Json
from harness.core.redaction import scrub
from harness.gateway.batch_api.ledger import Item, Ledger, Result, give_up_command
from harness.gateway.batch_api.providers import BatchError, Ended, batch_api
from harness.gateway.remote.connection import Connection, Request
from harness.gateway.remote.faults import NO_SUCH_MODEL, Fault, classify, quoted
from harness.gateway.traffic.budget import BudgetTracker, OverBudgetError
from harness.gateway.traffic.cache import Cache
from harness.gateway.traffic.echoes import json_without_secrets
from harness.gateway.traffic.usage import Amount, reported_amount
from harness.job.schema import Price

_MAX_ITEMS, _MAX_BYTES = 50_000, 100_000_000  # within every provider's limits
_FIRST_PAUSE, _MAX_PAUSE = 1.0, 60.0
_QUEUE_IS_FULL = "token_limit_exceeded"


class BatchesRunningError(Exception):
    """With `--no_wait`: the job can go no further until a batch ends."""

    spent: Json  # by this command
    spent_in_all: Json  # with the run's earlier commands


@dataclass(frozen=True)
class Deferred:
    connection: Connection
    key: bytes
    turn: int
    request: Request[Any]
    is_retry: bool = False

    def expected(self) -> tuple[Amount, Price | None]:
        amount = self.connection.expected(self.request)
        if not amount.completion_tokens:  # no reply has shown their length yet
            amount = reported_amount(self.request.imitation()["usage"])
        return amount, self.connection.meter.batch_price


@dataclass
class _Batch:
    connection: Connection
    receipt: str
    id: str | None
    cause: str = "the batch did not reach the provider"  # if it has no id, and cannot be found


class Rounds:
    def __init__(self, ledger: Ledger, budget: BudgetTracker, cache: Cache) -> None:
        self._ledger, self._budget = ledger, budget
        self.ended = False
        self.asked: set[bytes] = set()  # the calls of this round that the cache did not have
        self._deferred: dict[bytes, Deferred] = {}
        self._in_batches: dict[bytes, Deferred] = {}
        # The calls that the last round waited for, which may have been in an earlier command.
        # One that was killed may have cached a reply and not yet have said so in the ledger.
        self._awaited = set(ledger.uncollected())
        self._awaited -= cache.get(self._awaited).keys()
        self._running: dict[str, _Batch] = {}  # by receipt
        self._looking = asyncio.Lock()
        self._most_items: dict[str, int] = {}  # by model, where the provider's queue was full

    def defer(self, call: Deferred) -> None:
        self._deferred.setdefault(call.key, call)

    async def is_running(self, connection: Connection, item: Item, request: Request[Any]) -> bool:
        """For an item that an earlier command submitted. If its batch has ended, it is collected."""
        async with self._looking:
            if item.receipt not in self._running and self._ledger.running(item.receipt):
                self._running[item.receipt] = batch = _Batch(connection, item.receipt, item.batch)
                await self._look(batch)
        if item.receipt in self._running:
            self._in_batches[item.key] = Deferred(connection, item.key, item.turn, request)
        return item.receipt in self._running

    async def is_waiting(self) -> bool:
        """Whether one of the job's batches is not known to have ended."""
        async with self._looking:
            return self._ledger.has_running()

    async def advance(self, wait: bool) -> bool:
        """After a round. False if it was the last, because no call waits for a batch."""
        if not (self._deferred or self._running):
            self.ended = True
            return False
        self._check_progress()
        for calls in self._by_model(self._within_budget()):
            await self._submit(calls)
        if self._running:
            count, names = len(self._in_batches), (it.id or "?" for it in self._running.values())
            state = f"the provider has {counted(count, 'call')}, in {', '.join(names)}"
            if not wait:
                raise BatchesRunningError(scrub(state))
            waiting(f"{state}. That may take a day; after Ctrl-C, the same command goes on")
        pause = _FIRST_PAUSE
        while self._running:
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _MAX_PAUSE)
            for batch in list(self._running.values()):
                await self._look(batch)
        self._awaited = set(self._in_batches)
        self.asked, self._deferred, self._in_batches = set(), {}, {}
        return True

    def _check_progress(self) -> None:
        """If what the judge reads changed in each round, batches would be paid for without end."""
        unused, new = self._awaited - self.asked, self._deferred.keys() - self._awaited
        if not new or len(unused) <= len(self._awaited) / 2:
            return
        batches = [batch for key, batch in self._ledger.uncollected().items() if key in unused]
        if batches:
            raise JobError(
                f"{len(unused):,} of the {len(self._awaited):,} calls that this job submitted are of "
                "no use, since it now gives the judge other text. Nothing more was submitted. "
                "--batch needs the same judge, prompts, answers and passages each time; after a git "
                "commit or an edit, a connector is asked again unless pipeline.generator.cache is "
                f"true. To give those calls up and pay for new ones, run {give_up_command(batches)}"
            )

    def _within_budget(self) -> list[Deferred]:
        """The rest wait for a later round, which knows what these have cost."""
        calls = [it for it in self._deferred.values() if not it.connection.traffic.stop_reason]
        running = list(self._in_batches.values())
        try:
            count = self._budget.how_many_fit(call.expected() for call in running + calls)
        except OverBudgetError as error:
            for call in calls:
                call.connection.traffic.stop(str(error))
            return []
        if count is None:
            return calls
        return [] if running else calls[:count]

    def _by_model(self, calls: Sequence[Deferred]) -> list[list[Deferred]]:
        """A batch is for one model, and is paid for with one key."""
        groups = defaultdict(list)
        for call in calls:
            groups[call.connection.address, digest(call.connection.identity)].append(call)
        return [it[: self._most_items.get(it[0].connection.name)] for it in groups.values()]

    async def _submit(self, calls: Sequence[Deferred]) -> None:
        while calls:
            prepared = [call.connection.prepared(call.request) for call in calls[:_MAX_ITEMS]]
            sizes = accumulate(len(content) for _, content, _ in prepared)
            count = sum(size <= _MAX_BYTES for size in sizes) or 1
            await self._create(calls[:count], [it[1:] for it in prepared[:count]])
            calls = calls[count:]

    async def _create(
        self, calls: Sequence[Deferred], bodies: Sequence[tuple[bytes, tuple[str, ...]]]
    ) -> None:
        connection, ids = calls[0].connection, [uuid4().hex for _ in calls]
        api, contents = batch_api(connection), (content for content, _ in bodies)
        with _explained(connection):
            receipt, request = await api.prepare(dict(zip(ids, contents, strict=True)))
        # Recorded first, so that a kill at any moment cannot lose a batch that is paid for.
        self._ledger.add(
            receipt,
            (
                Item(id, call.key, call.turn, digest(content), json.dumps(notes), receipt)
                for id, call, (content, notes) in zip(ids, calls, bodies, strict=True)
            ),
        )
        self._running[receipt] = batch = _Batch(connection, receipt, None)
        with _explained(connection):
            try:
                batch.id = await api.create(request)
                self._ledger.confirm(receipt, batch.id)
            except BatchError as error:
                if not error.fault.may_pass:
                    self._end(batch, Ended(refusal=_refusal(error.fault)))
                    return
                batch.cause = error.fault.cause  # it may have arrived all the same
        for call in calls:
            self._in_batches[call.key] = call
            call.connection.meter.retries += call.is_retry

    async def _look(self, batch: _Batch) -> None:
        api = batch_api(batch.connection)
        with _explained(batch.connection):
            try:
                if not batch.id:
                    found = await api.find(batch.receipt, self._ledger.running(batch.receipt))
                    if not found:
                        self._end(batch, Ended(), batch.cause)
                    elif len(found) == 1:
                        batch.id = found[0]
                        self._ledger.confirm(batch.receipt, batch.id)
                if batch.id and (ended := await api.ended(batch.id)):
                    self._end(batch, ended)
            except BatchError as error:
                if error.fault.may_pass:
                    waiting(f"{batch.connection.name} gave no news ({error.fault.cause})")
                elif "(HTTP 404" in error.fault.cause and batch.id:
                    problem = (
                        f"{batch.connection.name} cannot find {batch.id} or its results (HTTP 404). "
                        "The API key may be of another project than the one that submitted it. To "
                        f"give the batch up and pay again, run {give_up_command([batch.id])}"
                    )
                    raise JobError(scrub(problem)) from None
                else:
                    raise

    def _end(self, batch: _Batch, ended: Ended, cause: str = "the batch expired") -> None:
        connection, ids = batch.connection, self._ledger.running(batch.receipt)
        results = {id: _without_secrets(ended.results[id]) for id in ids if id in ended.results}
        if ended.cancelled:
            connection.traffic.stop(f"{batch.id} was cancelled at the provider")
        elif not ended.refusal:
            results = dict.fromkeys(ids, (500, cause.encode())) | results
        for id, (status, reply) in list(results.items()):
            # Such a fault lasts only until the user acts, so it is not kept.
            if status != 200 and (fault := classify(status, {}, reply.decode())).action == "stop":
                connection.traffic.stop(scrub(f"{connection.name}: {fault.cause}"), refused=True)
                del results[id]
        self._ledger.end(batch.receipt, results)
        del self._running[batch.receipt]
        if _QUEUE_IS_FULL in ended.refusal and len(ids) > 1:
            self._most_items[connection.name] = len(ids) // 2
            waiting(f"{connection.name} has no room for {len(ids):,} calls, so fewer go at a time")
        elif ended.refusal:
            problem = f"{connection.name} refused a batch: {quoted(ended.refusal, 500)}"
            connection.traffic.stop(problem, refused=True)
        connection.traffic.raise_if_refused()


def _without_secrets(result: Result) -> Result:
    status, reply = result
    clean = json_without_secrets if status == 200 else scrub
    return status, clean(reply.decode()).encode()


def _refusal(fault: Fault) -> str:
    if fault.cause.startswith(NO_SUCH_MODEL):
        cause = fault.cause.partition(" (")[2].removesuffix(")")
        return f"it has no batch API ({cause}); run without --batch"
    return f"{_QUEUE_IS_FULL}: {fault.cause}" if _QUEUE_IS_FULL in fault.complaint else fault.cause


@contextmanager
def _explained(connection: Connection) -> Iterator[None]:
    try:
        yield
    except BatchError as error:
        raise JobError(scrub(f"{connection.name}: {_refusal(error.fault)}")) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        problem = f"its batch API gave a reply of an unexpected shape ({quoted(describe(error))})"
        raise JobError(f"{connection.name}: {problem}") from error

"""Pipelines run in threads, since Milvus's store is not async; the gateway stays on its loop."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
_loop: ContextVar[asyncio.AbstractEventLoop] = ContextVar("loop")


async def in_thread(function: Callable[[Any], T], argument: Any) -> T:
    _loop.set(asyncio.get_running_loop())
    work = asyncio.ensure_future(asyncio.to_thread(function, argument))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        # A thread cannot be cancelled, and must not write to a collection that is being dropped.
        await asyncio.gather(work, return_exceptions=True)
        raise


def wait_for(call: Coroutine[Any, Any, T]) -> T:
    """From inside `in_thread`: run a call on the gateway's loop."""
    return asyncio.run_coroutine_threadsafe(call, _loop.get()).result()

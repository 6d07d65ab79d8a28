"""Lets code that starts an event loop be called where one is running, as in a notebook."""

import asyncio
import contextvars
import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")


def outside_any_loop(work: Callable[[], T]) -> T:
    """Call `work` here, or else in a thread of its own. The caller's loop is not patched."""
    if not _loop_is_running():
        return work()
    with ThreadPoolExecutor(1, "harness") as thread:
        thread_id = thread.submit(threading.get_ident).result()
        outcome = thread.submit(contextvars.copy_context().run, work)
        try:
            wait([outcome])
        except BaseException:
            # Only the main thread hears an interrupt. The other would go on paying for calls.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread_id), ctypes.py_object(KeyboardInterrupt)
            )
            raise
        return outcome.result()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True

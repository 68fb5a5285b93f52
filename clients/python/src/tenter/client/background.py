"""Work that goes on while the caller does something else."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """As `asyncio.to_thread`, but work that never returns, such as `input`, cannot keep the process from exiting."""
    loop = asyncio.get_running_loop()
    # A future refuses a StopIteration, so an error travels in its result.
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def deliver(value: Any, error: BaseException | None) -> None:
        if not outcome.done():
            outcome.set_result((value, error))

    def guarded() -> None:
        value, error = None, None
        try:
            value = work()
        except BaseException as raised:
            error = raised
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(deliver, value, error)

    threading.Thread(target=contextvars.copy_context().run, args=(guarded,), name="tenter-call", daemon=True).start()
    value: T
    value, error = await outcome
    if error is not None:
        raise error
    return value


def on_own_loop(work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
    """Runs it on a new thread, with an event loop that lasts as long as it does."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def run() -> None:
        with contextlib.closing(loop):
            loop.run_until_complete(asyncio.wait([task]))
            loop.run_until_complete(loop.shutdown_asyncgens())

    threading.Thread(target=run, name="tenter-loop", daemon=True).start()
    return task


def stop(task: "asyncio.Task[None]") -> None:
    """Cancels it, from any thread."""
    with contextlib.suppress(RuntimeError):  # Its loop has closed.
        task.get_loop().call_soon_threadsafe(task.cancel)

"""The server's streams. A read that times out stays under way for the next, since closing may cancel a run."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent import futures
from typing import Any

import grpc
from google.protobuf.message import Message

from tenter.client.deadline import NEVER, Deadline
from tenter.errors import Unavailable
from tenter.os_fork import process


class HungUp(Unavailable):
    """The stream was closed for `os.fork`, so the server is not at fault."""


class Stream:
    def __init__(self, call: Any) -> None:
        self.call = call
        self.resumable = False
        """Whether another stream could take its place, with nothing lost."""
        self._pid = os.getpid()

    @property
    def failed_to_open(self) -> bool:
        return False

    def cancel(self) -> None:
        """Another thread may call it on a blocking stream."""
        if self._pid == os.getpid():
            self.call.cancel()


class BlockingStream(Stream):
    hung_up = False
    _pending: "futures.Future[Any] | None" = None

    def read(self, deadline: Deadline = NEVER) -> Any:
        process.check()
        try:
            if not self.hung_up:
                return self._read(deadline)
        except grpc.RpcError:
            if not self.hung_up:
                raise
        raise HungUp("the stream was closed for a fork", grpc.StatusCode.UNAVAILABLE)

    def _read(self, deadline: Deadline) -> Any:
        left = deadline.left()
        if self._pending is None:
            if left is None:
                return next(self.call, None)
            self._pending = futures.Future()
            threading.Thread(target=self._fill, args=(self._pending,), name="tenter-read", daemon=True).start()
        if not futures.wait([self._pending], left).done:
            raise deadline.error()
        pending, self._pending = self._pending, None
        return pending.result()

    def _fill(self, pending: "futures.Future[Any]") -> None:
        try:
            pending.set_result(next(self.call, None))
        except Exception as error:
            pending.set_exception(error)


class AsyncioStream(Stream):
    _pending: "asyncio.Task[Any] | None" = None

    def __init__(self, begin: Callable[[], Awaitable[Any]]) -> None:
        async def opening() -> None:
            self.call = await begin()

        # While the token is awaited there is no call yet, so `cancel` and a read's deadline apply to this task.
        self._opening = asyncio.create_task(opening())
        super().__init__(self._opening)

    @property
    def failed_to_open(self) -> bool:
        return self.call is self._opening and self._opening.done()

    async def read(self, deadline: Deadline = NEVER) -> Any:
        process.check()
        left = deadline.left()
        if self._pending is None:
            if left is None:
                return await self._next()
            self._pending = asyncio.create_task(self._next())
            # If nobody comes back for it, asyncio would log its error.
            self._pending.add_done_callback(lambda task: task.cancelled() or task.exception())
        done, _ = await asyncio.wait([self._pending], timeout=left)
        if not done:
            raise deadline.error()
        self._pending = None
        return done.pop().result()

    async def _next(self) -> Any:
        await self._opening
        message = await self.call.read()
        return message if isinstance(message, Message) else None

"""All of a client's I/O, once for asyncio and once blocking. Both raise `TenterError`, never gRPC's own."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf.message import Message

from tenter.client import background
from tenter.client.channel import BlockingChannel
from tenter.client.deadline import NEVER, Deadline
from tenter.client.streams import AsyncioStream, Stream
from tenter.connection import Connection
from tenter.errors import from_rpc
from tenter.os_fork import process
from tenter.tokens import Metadata
from tenter.v1.agent_service_pb2_grpc import AgentServiceStub

Work = Callable[["Transport"], Coroutine[Any, Any, None]]


@contextmanager
def _typed_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise from_rpc(error) from None


class Transport(ABC):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._tasks: set[asyncio.Task[None]] = set()

    def in_background(self, work: Work) -> "asyncio.Task[None]":
        """Runs `work` in an event loop until `close` at the latest. It is given a transport that suits that loop."""
        task = self._create_task(work)
        self._tasks.add(task)
        self._tasks -= {other for other in list(self._tasks) if other.done()}
        return task

    def _create_task(self, work: Work) -> "asyncio.Task[None]":
        return asyncio.create_task(work(self))

    @abstractmethod
    def start(self, method: str, request: Message, headers: Metadata = (), *, resumable: bool = False) -> Stream:
        """Opens a stream for `read`."""

    @abstractmethod
    async def call(self, method: str, request: Message) -> Any: ...

    @abstractmethod
    async def read(self, stream: Any, deadline: Deadline = NEVER) -> Any:
        """The next message, or `None` once the stream has closed OK. After a `TimeoutError` it can be read on."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...


class AsyncioTransport(Transport):
    _dialled: tuple[grpc.aio.Channel, object] | None = None
    _closed = False

    def start(self, method: str, request: Message, headers: Metadata = (), *, resumable: bool = False) -> Stream:
        return AsyncioStream(lambda: self._invoke(method, request, headers))

    async def call(self, method: str, request: Message) -> Any:
        call = await self._invoke(method, request, ())
        with _typed_errors():
            return await call

    async def read(self, stream: AsyncioStream, deadline: Deadline = NEVER) -> Any:
        with _typed_errors():
            return await stream.read(deadline)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        self._closed = True
        if not process.has_grpc:
            return  # Its tasks and its channel are the parent's.
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks.clear()
        dialled, self._dialled = self._dialled, None
        if dialled:
            await dialled[0].close()

    async def _invoke(self, method: str, request: Message, headers: Metadata) -> Any:
        """The call, once it has begun."""
        metadata = await self.connection.bearer.metadata_async() + headers
        if self._closed:
            raise ValueError("the client is closed")
        process.check()
        # A channel belongs to the loop that it is made in, and a client may be made before there is one.
        if self._dialled is None:
            channel = self.connection.aio_channel()
            self._dialled = (channel, AgentServiceStub(channel))
        invoke = getattr(self._dialled[1], method)
        return process.asyncio_call(invoke(request, metadata=metadata))


class BlockingTransport(Transport):
    """Its coroutines never suspend, so they need no event loop."""

    def __init__(self, connection: Connection, channel: BlockingChannel | None = None) -> None:
        super().__init__(connection)
        self._channel = channel or BlockingChannel(connection)

    def _create_task(self, work: Work) -> "asyncio.Task[None]":
        return background.on_own_loop(work(_ThreadedTransport(self.connection, self._channel)))

    def start(self, method: str, request: Message, headers: Metadata = (), *, resumable: bool = False) -> Stream:
        return self._channel.open(method, request, headers, resumable)

    async def call(self, method: str, request: Message) -> Any:
        with _typed_errors():
            return self._channel.call(method, request)

    async def read(self, stream: Any, deadline: Deadline = NEVER) -> Any:
        with _typed_errors():
            return stream.read(deadline)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        for task in list(self._tasks):
            background.stop(task)
        self._channel.close()


class _ThreadedTransport(BlockingTransport):
    """Lends a blocking channel to an event loop. gRPC's asyncio channels do not work well in several loops at once."""

    async def call(self, method: str, request: Message) -> Any:
        with _typed_errors():
            return await background.in_thread(lambda: self._channel.call(method, request))

    async def read(self, stream: Any, deadline: Deadline = NEVER) -> Any:
        with _typed_errors():
            return await background.in_thread(lambda: stream.read(deadline))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        """The channel is not its own."""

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
from tenter.connection import Connection, Metadata
from tenter.errors import from_rpc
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
        self._closed = False
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, method: str, request: Message, headers: Metadata = ()) -> Any:
        """Makes a unary call, or opens a stream for `read`, which has a method `cancel`."""
        if self._closed:
            raise ValueError("the client is closed")
        return getattr(self._stub(), method)(request, metadata=self.connection.metadata + headers)

    def in_background(self, work: Work) -> "asyncio.Task[None]":
        """Runs `work` in an event loop until `close` at the latest. It is given a transport that suits that loop."""
        task = self._create_task(work)
        self._tasks.add(task)
        self._tasks -= {other for other in list(self._tasks) if other.done()}
        return task

    def _create_task(self, work: Work) -> "asyncio.Task[None]":
        return asyncio.create_task(work(self))

    @abstractmethod
    def _stub(self) -> object: ...

    @abstractmethod
    async def call(self, method: str, request: Message) -> Any: ...

    @abstractmethod
    async def read(self, stream: Any) -> Any:
        """The next message, or `None` once the stream has closed OK."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...


class AsyncioTransport(Transport):
    _channel: grpc.aio.Channel | None = None

    def _stub(self) -> object:
        # A channel belongs to the loop that it is made in, and a client may be made before there is one.
        if self._channel is None:
            self._channel = self.connection.aio_channel()
            self._agents = AgentServiceStub(self._channel)
        return self._agents

    async def call(self, method: str, request: Message) -> Any:
        with _typed_errors():
            return await self.start(method, request)

    async def read(self, stream: Any) -> Any:
        with _typed_errors():
            message = await stream.read()
        return message if isinstance(message, Message) else None

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._channel:
            await self._channel.close()


class BlockingTransport(Transport):
    """Its coroutines never suspend, so they need no event loop."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._channel = connection.channel()
        self._agents = AgentServiceStub(self._channel)

    def _stub(self) -> object:
        return self._agents

    def _create_task(self, work: Work) -> "asyncio.Task[None]":
        return background.on_own_loop(work(_ThreadedTransport(self)))

    async def call(self, method: str, request: Message) -> Any:
        with _typed_errors():
            return self.start(method, request)

    async def read(self, stream: Any) -> Any:
        with _typed_errors():
            return next(stream, None)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self._closed = True
        for task in list(self._tasks):
            background.stop(task)
        self._channel.close()


class _ThreadedTransport(Transport):
    """Lends a blocking channel to an event loop. gRPC's asyncio channels do not work well in several loops at once."""

    def __init__(self, blocking: BlockingTransport) -> None:
        super().__init__(blocking.connection)
        self._blocking = blocking

    def _stub(self) -> object:
        return self._blocking._stub()

    async def call(self, method: str, request: Message) -> Any:
        with _typed_errors():
            return await background.in_thread(lambda: self.start(method, request))

    async def read(self, stream: Any) -> Any:
        with _typed_errors():
            return await background.in_thread(lambda: next(stream, None))

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        """The channel is not its own."""

"""A blocking channel that dials when it is needed, and can hang up for `os.fork`."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

import grpc
from google.protobuf.message import Message

from tenter.client.streams import BlockingStream
from tenter.connection import Connection
from tenter.os_fork import process
from tenter.tokens import Metadata
from tenter.v1.agent_service_pb2_grpc import AgentServiceStub


class BlockingChannel:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._channel: grpc.Channel | None = None
        self._streams: WeakSet[BlockingStream] = WeakSet()
        self._calls = 0
        self._closed = False

    def call(self, method: str, request: Message) -> Any:
        # Outside the lock, since the caller's function may be slow.
        metadata = self._connection.bearer.metadata()
        with process.lock:
            invoke = self._method(method)
            self._calls += 1
        try:
            return invoke(request, metadata=metadata)
        finally:
            with process.lock:
                self._calls -= 1

    def open(self, method: str, request: Message, headers: Metadata, resumable: bool) -> BlockingStream:
        metadata = self._connection.bearer.metadata() + headers
        with process.lock:
            stream = BlockingStream(self._method(method)(request, metadata=metadata))
            stream.resumable = resumable
            self._streams.add(stream)
            # `os.fork` must find this channel until gRPC is done with the call, even if the client is dropped.
            stream.call.add_callback(lambda: self)
        return stream

    def close(self) -> None:
        with process.lock:
            self._closed = True
            channel, self._channel = self._channel, None
            if channel and process.has_grpc:
                channel.close()

    def obstacle(self) -> str:
        if self._calls or any(not stream.resumable and stream.call.is_active() for stream in self._streams):
            return (
                "a call was under way, or `watch_runs` or a stream with live output or `cancel_on_disconnect` was open"
            )
        return ""

    def hang_up(self) -> None:
        for stream in self._streams:
            stream.hung_up = True
        channel, self._channel = self._channel, None
        if channel:
            channel.close()  # It returns once gRPC's thread has seen every stream end.

    def grpc_objects(self) -> Iterator[object]:
        yield self._channel
        yield from (stream.call for stream in self._streams)

    def _method(self, name: str) -> Any:
        if self._closed:
            raise ValueError("the client is closed")
        process.check()
        if self._channel is None:
            self._channel = self._connection.channel()
            self._agents = AgentServiceStub(self._channel)
            self._streams.clear()
            process.channels.add(self)
        return getattr(self._agents, name)

"""The stream of `watch_runs`. It has no cursor, so unlike a feed it does not outlive its connection."""

import asyncio

import grpc
from typing_extensions import Self

from tenter.client.streams import Stream
from tenter.client.transport import Transport
from tenter.errors import TenterError, Unavailable
from tenter.v1.agent_service_pb2 import Run, WatchRunsRequest, WatchRunsResponse


class AsyncRunChanges:
    """Iterating gives a `Run` for each change, until `close`. A loop that is left can be taken up again.

    If the stream breaks, or a read is interrupted, changes may have been missed, and every later read raises.
    """

    def __init__(self, transport: Transport, stream: Stream) -> None:
        self._transport = transport
        self._stream = stream
        self._closed = False
        self._failure: TenterError | None = None

    @classmethod
    async def open(cls, transport: Transport, request: WatchRunsRequest) -> Self:
        """Returns once the first heartbeat has come."""
        changes = cls(transport, transport.start("WatchRuns", request))
        while not (await changes._read()).HasField("heartbeat"):
            pass
        return changes

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Run:
        while not self._closed:
            try:
                response = await self._read()
            except (TenterError, asyncio.CancelledError):
                # These are also how the two kinds of stream say that `close` cancelled them.
                if self._closed:
                    break
                raise
            if response.HasField("run"):
                return response.run
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Hangs up, which ends the loop. Another task may call it, or another thread if the client is blocking."""
        self._closed = True
        self._stream.cancel()

    async def _read(self) -> WatchRunsResponse:
        if self._failure is not None:
            raise self._failure
        try:
            response: WatchRunsResponse | None = await self._transport.read(self._stream)
            if response is None:
                raise Unavailable("the stream of runs was closed", grpc.StatusCode.UNAVAILABLE)
        except BaseException as error:
            # The caller's `asyncio.wait_for` or Ctrl-C leaves the stream in no state to be read either.
            self._stream.cancel()
            interrupted = Unavailable("a read of the stream of runs was interrupted", grpc.StatusCode.UNAVAILABLE)
            self._failure = error if isinstance(error, TenterError) else interrupted
            raise
        return response

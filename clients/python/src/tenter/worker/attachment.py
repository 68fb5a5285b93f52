"""The worker's place in its pool at one address: a stream that is opened again whenever it ends."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Mapping

import grpc

from tenter.connection import Connection, pauses
from tenter.errors import InvalidArgument, NotFound, PermissionDenied, TenterError, Unauthenticated, from_rpc
from tenter.tokens import Metadata, Renewals, has_expired
from tenter.v1 import worker_service_pb2 as pb
from tenter.v1.worker_service_pb2_grpc import WorkerServiceStub
from tenter.worker.execution import Execution
from tenter.worker.offers import Handler

log = logging.getLogger("tenter.worker")

Handlers = Mapping[tuple[str, str], Handler]
"""By kind of work and name."""

# Trying again cannot cure these. It can cure a mismatch, once the pool's older members have drained.
_FATAL = (InvalidArgument, NotFound, PermissionDenied, Unauthenticated)


class Attachment:
    def __init__(self, connection: Connection, address: str, announcement: pb.Announcement, handlers: Handlers) -> None:
        self._connection = connection
        self._address = address
        self._announcement = announcement
        self._handlers = handlers
        self._draining = asyncio.Event()
        self._stream: _Stream | None = None
        # They outlive a broken stream, for as long as their code takes to stop.
        self._running: set[asyncio.Task[None]] = set()

    def drain(self) -> None:
        """Takes no more calls. `run` returns once the open ones are answered."""
        if not self._draining.is_set():
            self._draining.set()
            if self._stream:
                self._stream.drain()

    async def run(self) -> None:
        """Returns after a drain, and raises a refusal that trying again cannot cure."""
        endpoint = self._connection.endpoint(self._address)
        backoff, last_complaint, renewals = pauses(), None, Renewals(self._connection.bearer)
        while not self._draining.is_set():
            self._stream = stream = _Stream(endpoint, self._announcement, self._handlers, self._running)
            error = await self._serve(stream)
            if stream.attached:
                backoff, last_complaint = pauses(), None
                renewals.reset()
            if error and has_expired(error):
                pause = renewals.next_pause(error)
                log.info("the token for %s has expired; attaching with a new one", endpoint)
            elif isinstance(error, _FATAL):
                raise error
            else:
                pause = next(backoff)
                if error and (error.code, error.reason) != last_complaint and not self._draining.is_set():
                    last_complaint = (error.code, error.reason)
                    log.warning("not attached to %s, and trying again: %s", endpoint, error)
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._draining.wait(), pause)
        if self._running:
            await asyncio.wait(self._running)

    async def _serve(self, stream: "_Stream") -> TenterError | None:
        """What ended the stream. A token function that fails may work later, as a server that is away may."""
        asking = asyncio.create_task(self._connection.bearer.metadata_async())
        draining = asyncio.create_task(self._draining.wait())
        try:
            await asyncio.wait([asking, draining], return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
            draining.cancel()
        if not asking.done():
            return None
        if error := asking.exception():
            return TenterError(f"cannot get a token: {type(error).__name__}: {error}")
        return await stream.run(self._connection, self._address, asking.result())


class _Stream:
    """One Attach call. Its reader never waits for a worker's code."""

    def __init__(
        self, endpoint: str, announcement: pb.Announcement, handlers: Handlers, running: set[asyncio.Task[None]]
    ) -> None:
        self.attached = False
        self._endpoint = endpoint
        self._pool = announcement.pool
        self._handlers = handlers
        self._running = running
        self._open: dict[tuple[str, int], Execution] = {}
        self._outbox: asyncio.Queue[pb.AttachRequest | None] = asyncio.Queue()
        self._outbox.put_nowait(pb.AttachRequest(announce=announcement))

    def drain(self) -> None:
        self._outbox.put_nowait(pb.AttachRequest(drain=pb.Drain()))

    async def run(self, connection: Connection, address: str, metadata: Metadata) -> TenterError | None:
        async with connection.aio_channel(address) as channel:
            try:
                async for response in WorkerServiceStub(channel).Attach(self._requests(), metadata=metadata):
                    self._receive(response)
            except grpc.RpcError as error:
                return from_rpc(error)
            finally:
                self._outbox.put_nowait(None)
                for execution in self._open.values():
                    execution.cancel()
        return None

    async def _requests(self) -> AsyncIterator[pb.AttachRequest]:
        while (request := await self._outbox.get()) is not None:
            yield request

    def _receive(self, response: pb.AttachResponse) -> None:
        match response.WhichOneof("kind"):
            case "attached":
                self.attached = True
                log.info("attached to %s in the pool `%s`", self._endpoint, self._pool)
            case "call":
                self._start(response.call)
            case "cancel":
                if execution := self._open.get((response.cancel.call_id, response.cancel.attempt)):
                    execution.cancel()
            case "model_reply":
                if execution := self._open.get((response.model_reply.call_id, response.model_reply.attempt)):
                    execution.deliver(response.model_reply)
            case "drain":
                log.info("%s is shutting down", self._endpoint)
            case "notice":
                log.warning("%s says: %s (%s)", self._endpoint, response.notice.message, response.notice.reason)

    def _start(self, call: pb.Call) -> None:
        key, handler = (call.call_id, call.attempt), self._handlers.get((call.WhichOneof("work") or "", call.name))
        self._open[key] = execution = Execution(call, handler, self._outbox.put_nowait)
        task = asyncio.create_task(execution.run())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        task.add_done_callback(lambda _: self._open.pop(key, None))

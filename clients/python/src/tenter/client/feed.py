"""A view of a run's log that outlives its connections. It gives each event once, in order."""

import asyncio
import inspect
from collections import deque
from collections.abc import Callable
from typing import cast

import grpc

from tenter.client.callbacks import OnCommandOutput
from tenter.client.deadline import NEVER, Deadline
from tenter.client.deltas import FreshDeltas
from tenter.client.patience import Patience
from tenter.client.streams import Stream
from tenter.client.transport import Transport
from tenter.errors import TenterError, Unavailable
from tenter.v1.event_pb2 import Delta, Event, Update


class Feed:
    """`open` starts a stream, which may begin at or before `cursor`. `is_last` knows the event that completes it."""

    def __init__(
        self,
        transport: Transport,
        patience: float,
        open: Callable[["Feed"], Stream],
        is_last: Callable[[Event], bool],
        *,
        cursor: int = 0,
        method: str = "",
        follow: bool = True,
        deltas: bool = False,
        on_command_output: OnCommandOutput | None = None,
    ) -> None:
        if inspect.iscoroutinefunction(on_command_output):
            raise TypeError("`on_command_output` is not awaited, so it cannot be an `async def`")
        self._open = open
        self.cursor = cursor
        """Nothing at or before this number is still to come. It belongs to the feed, so no connection can lose it."""
        self.follow = follow
        """Whether a stream that closes before the last event was cut short."""
        self.last: Event | None = None
        self._transport = transport
        self._patience = Patience(transport, patience, method)
        self._is_last = is_last
        self._deltas = deltas
        self._fresh = FreshDeltas()
        self._on_command_output = on_command_output
        self._stream: Stream | None = None
        self._interruptions: deque[BaseException] = deque()

    @property
    def wants_live_output(self) -> bool:
        """The `deltas` of a request, which brings both model text and commands' output."""
        return self._deltas or self._on_command_output is not None

    def resume_with(self, open: Callable[["Feed"], Stream]) -> None:
        """Lets another kind of stream take the place of the present one."""
        self._open = open
        if self._stream is not None:
            self._stream.resumable = not self.wants_live_output

    async def next(self, deadline: Deadline = NEVER) -> Event | Delta | None:
        """`None` after the last event."""
        self._raise_if_interrupted()
        while self.last is None and (update := await self._read(deadline)):
            match update.WhichOneof("kind"):
                case "heartbeat":
                    self._patience.reset()
                    self.cursor = max(self.cursor, update.heartbeat.seq)
                case "delta":
                    self._patience.reset()
                    if self._deltas and self._fresh.trim(update.delta):
                        return update.delta
                case "command_output":
                    self._patience.reset()
                    if self._on_command_output is not None:
                        self._on_command_output(update.command_output)
                case "event":
                    event = update.event
                    # Even one that is dropped below counts: that is how a Watch past the end tells the result.
                    if self._is_last(event):
                        self.last = event
                        self.disconnect()
                    if event.seq > self.cursor:
                        self._patience.reset()
                        self.cursor = event.seq
                        self._fresh.note(event)
                        return event
        return None

    async def finish(self, deadline: Deadline = NEVER) -> Event:
        self._raise_if_interrupted()
        if not self.follow:
            self.follow = True
            self.disconnect()
        while self.last is None:
            await self.next(deadline)
        return self.last

    def disconnect(self) -> None:
        """Reading on opens a new stream."""
        if self._stream is not None:
            stream, self._stream = self._stream, None
            stream.cancel()

    def interrupt(self, error: BaseException) -> None:
        """Makes the read that waits, or else the next, raise `error`. Another thread may call it on a blocking feed."""
        self._interruptions.append(error)
        if (stream := self._stream) is not None:
            stream.cancel()

    def _raise_if_interrupted(self) -> None:
        if self._interruptions:
            self.disconnect()
            raise self._interruptions.popleft()

    async def _read(self, deadline: Deadline) -> Update | None:
        while True:
            update: Update | None = None
            failure: TenterError
            timed_out = False
            try:
                if self._stream is None:
                    self._stream = self._open(self)
                # An interruption that came before the stream did not cancel it.
                if not self._interruptions:
                    update = cast("Update | None", await self._transport.read(self._stream, deadline))
                    if update or not self.follow:
                        return update
                failure = Unavailable("the stream closed before its last event", grpc.StatusCode.UNAVAILABLE)
            except TenterError as error:
                failure = error
            except TimeoutError:
                # One from the token function, unlike the deadline's, leaves no stream to read on.
                timed_out = self._stream is not None and not self._stream.failed_to_open
                raise
            except asyncio.CancelledError:
                # It is also how an asyncio stream says that `interrupt` cancelled it.
                if not self._interruptions:
                    raise
            finally:
                # Also after the caller's `asyncio.wait_for` or Ctrl-C, which leaves the stream in no state to be read.
                if update is None and not timed_out:
                    self.disconnect()
            self._raise_if_interrupted()
            await self._patience.wait(failure, deadline)


def is_end_of(thread_id: str, event: Event) -> bool:
    # Ids are in hex, which the server writes in lower case.
    return event.HasField("ended") and event.thread_id == str(thread_id).lower()

"""A thread as its caller holds it."""

from typing import TYPE_CHECKING, Any, Generic

from pydantic import TypeAdapter
from typing_extensions import Self, Unpack

from tenter.client.deadline import NEVER, Deadline
from tenter.client.feed import Feed
from tenter.client.options import ForkOptions, RerunOptions
from tenter.client.responder import Responder
from tenter.client.result import Output, Result
from tenter.v1.event_pb2 import Delta, Event

if TYPE_CHECKING:
    from tenter.client.core import AsyncClient


class AsyncThread(Generic[Output]):
    """Iterating gives each `Event` of the thread and all below it once, and `Delta`s if they were asked for.

    A loop that is left can be taken up again. A broken stream is resumed from where it was.
    """

    def __init__(
        self,
        client: "AsyncClient",
        thread_id: str,
        feed: Feed,
        first: Event | None = None,
        *,
        responder: Responder | None = None,
        adapter: TypeAdapter[Any] | None = None,
    ) -> None:
        self.id = thread_id
        """A root's is also its run's."""
        self._client = client
        self._feed = feed
        self._first = first
        self._responder = responder
        self._adapter = adapter
        self._result: Result[Output] | None = None

    def __repr__(self) -> str:
        return f"AsyncThread({self.id!r})"

    @property
    def cursor(self) -> int:
        """The `after_seq` with which a `watch` would go on from here."""
        return self._first.seq - 1 if self._first else self._feed.cursor

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event | Delta:
        if (update := await self._next(NEVER)) is None:
            raise StopAsyncIteration
        return update

    async def result(self, timeout: float | None = None) -> Result[Output]:
        """Waits for the thread to end, passing over the events that have not been read.

        After `timeout` seconds it raises `TimeoutError`. The thread goes on, and can be waited for again.
        """
        deadline = Deadline(timeout)
        if self._result is None:
            self._first = None
            self._start_or_stop_callbacks()
            ended = await self._feed.finish(deadline)
            self._start_or_stop_callbacks()
            self._result = await Result.of(ended, self._client, self._adapter)
        return self._result

    async def steer(
        self, message: str, *, interrupt: bool = False, wait: bool = True, request_id: str = ""
    ) -> bool | None:
        """As the client's `steer`."""
        return await self._client.steer(self.id, message, interrupt=interrupt, wait=wait, request_id=request_id)

    async def cancel(self, reason: str = "", *, timeout: float | None = None) -> Result[Output]:
        """As the client's `cancel`."""
        return await Result.of(await self._client._cancel(self.id, reason, timeout), self._client, self._adapter)

    async def fork(self, at_seq: int, **options: Unpack[ForkOptions]) -> "AsyncThread[Output]":
        """As the client's `fork`, for a root. The new thread has this one's `output_type`, but not its callbacks."""
        fork: AsyncThread[Output] = await self._client.fork(self.id, at_seq, output_type=self._output_type, **options)
        return fork

    async def rerun(self, **options: Unpack[RerunOptions]) -> "AsyncThread[Output]":
        """As the client's `rerun`, for a root. The new thread has this one's `output_type`, but not its callbacks."""
        rerun: AsyncThread[Output] = await self._client.rerun(self.id, output_type=self._output_type, **options)
        return rerun

    def close(self) -> None:
        """Closes the stream, and stops the callbacks. The thread goes on, unless it has `cancel_on_disconnect`."""
        self._feed.disconnect()
        if self._responder:
            self._responder.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    @property
    def _output_type(self) -> Any:
        """The client takes an adapter in place of its type."""
        return self._adapter

    async def _next(self, deadline: Deadline) -> Event | Delta | None:
        self._start_or_stop_callbacks()
        first, self._first = self._first, None
        update = first or await self._feed.next(deadline)
        self._start_or_stop_callbacks()
        return update

    def _start_or_stop_callbacks(self) -> None:
        """Keeps the callbacks going until the thread's end, also after a `close`."""
        if self._responder and self._feed.last:
            self._responder.stop()
        elif self._responder:
            self._responder.start()

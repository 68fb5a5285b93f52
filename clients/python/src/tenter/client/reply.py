"""The answer to one message of a conversation."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Generic, TypeVar

from typing_extensions import Self

from tenter.client.answer_text import AnswerText
from tenter.client.deadline import NEVER, Deadline
from tenter.client.result import Output, Result
from tenter.client.thread import AsyncThread
from tenter.client.values import text_of
from tenter.os_fork import process
from tenter.v1.event_pb2 import Delta, Event

T = TypeVar("T")


class AsyncReply(Generic[Output]):
    """Iterating gives the text that is meant for the user, each piece once. Awaiting it gives the `Result`.

    A loop that is left can be taken up again, also after the result has come.
    """

    def __init__(self, thread: "AsyncThread[Output] | asyncio.Task[AsyncThread[Output]]") -> None:
        self._thread = thread
        self._is_blocking = isinstance(thread, AsyncThread)
        self._text = AnswerText()
        self._gives_pieces = True
        self._pieces: deque[str] = deque()
        self._update: Event | Delta | None = None
        self._ended = False
        # One task may iterate while another awaits the result.
        self._reading = asyncio.Lock()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        while not self._pieces and not self._ended:
            async with self._sole_reader(NEVER):
                if not self._pieces:
                    await self._read(NEVER)
        if not self._pieces:
            raise StopAsyncIteration
        return self._pieces.popleft()

    def __await__(self) -> Generator[Any, None, Result[Output]]:
        return self.result().__await__()

    async def result(self, timeout: float | None = None) -> Result[Output]:
        """Waits for the run to end. After `timeout` seconds it raises `TimeoutError`, and the run goes on."""
        deadline = Deadline(timeout)
        while not self._ended:
            async with self._sole_reader(deadline):
                await self._read(deadline)
        return await (await self._spawned()).result()

    async def run_id(self) -> str:
        """The id of this message's run, as soon as that is in the log."""
        return (await self._spawned()).id

    async def steer(
        self, message: str, *, interrupt: bool = False, wait: bool = True, request_id: str = ""
    ) -> bool | None:
        """As the client's `steer`. After a handoff, it goes to the agent that took over."""
        return await (await self._spawned()).steer(message, interrupt=interrupt, wait=wait, request_id=request_id)

    async def cancel(self, reason: str = "", *, timeout: float | None = None) -> Result[Output]:
        """As the client's `cancel`. The conversation goes on from what the run had done."""
        deadline = Deadline(timeout)
        return await (await self._spawned(deadline)).cancel(reason, timeout=deadline.left())

    async def close(self) -> None:
        """As a thread's `close`."""
        (await self._spawned()).close()

    async def __aenter__(self) -> Self:
        await self._spawned()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _spawned(self, deadline: Deadline = NEVER) -> AsyncThread[Output]:
        if not isinstance(self._thread, AsyncThread):
            # A wait that times out must not withdraw the message.
            self._thread = await _within(deadline, partial(asyncio.shield, self._thread))
        return self._thread

    @asynccontextmanager
    async def _sole_reader(self, deadline: Deadline) -> AsyncIterator[None]:
        # After `os.fork`, the lock may be held by a reader that only the parent has.
        process.check()
        await self._spawned(deadline)
        await _within(NEVER if self._is_blocking else deadline, self._reading.acquire)
        try:
            yield
        finally:
            self._reading.release()

    async def _read(self, deadline: Deadline) -> None:
        thread = await self._spawned()
        # An update is kept until its text is, since the fetch of a long one may fail or be cancelled.
        self._update = self._update or await thread._next(deadline)
        if self._update is None:
            self._ended = True
        elif piece := await self._text_of(self._update, thread):
            self._pieces.append(piece)
        self._update = None

    async def _text_of(self, update: Event | Delta, thread: AsyncThread[Output]) -> str:
        if isinstance(update, Delta):
            return self._text.add(update)
        client, of_root = thread._client, update.thread_id == thread.id
        match update.WhichOneof("kind"):
            case "spawned" if of_root:
                # JSON is of no use in pieces, and the model may have to correct it.
                self._gives_pieces = not update.spawned.output_schema
            case "llm_call" if update.llm_call.user_facing and self._gives_pieces:
                self._text.begin(update.seq)
            case "llm_result" if update.llm_result.call == self._text.call:
                result = update.llm_result
                return self._text.end(None if result.HasField("error") else await client._read_text(result.text))
            case "ended" if of_root:
                output = await client._fetch(update.ended.result.output)
                return self._text.finish(text_of(output), is_json=any(piece.json for piece in output))
        return ""


async def _within(deadline: Deadline, wait: Callable[[], Awaitable[T]]) -> T:
    if (left := deadline.left()) is None:
        return await wait()
    try:
        return await asyncio.wait_for(wait(), left)
    except asyncio.TimeoutError:  # In Python 3.10 it is not the built-in one.
        raise deadline.error() from None

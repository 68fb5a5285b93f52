"""`Client` and what it gives: the asyncio classes' own methods, run to the end on the caller's thread."""

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from typing_extensions import Self, Unpack

from tenter.client.conversation import AsyncConversation
from tenter.client.core import DEFAULT_PATIENCE_S, AsyncClient
from tenter.client.options import ConversationOptions, ForkOptions, RerunOptions, SendOptions, SpawnOptions
from tenter.client.reply import AsyncReply
from tenter.client.result import Output, Result
from tenter.client.run_changes import AsyncRunChanges
from tenter.client.thread import AsyncThread
from tenter.client.transport import BlockingTransport
from tenter.connection import Credentials
from tenter.v1.agent_service_pb2 import Run
from tenter.v1.event_pb2 import Delta, Event

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")


def _run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Over a blocking transport a coroutine never suspends, so its first step is its last."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        value: T = finished.value
        return value
    raise RuntimeError("the blocking client awaited something other than its transport")


def _iterate(items: AsyncIterator[T]) -> Iterator[T]:
    async def step() -> T | None:
        return await anext(items, None)

    while (item := _run(step())) is not None:
        yield item


def _forwarding(method: Callable[Concatenate[Any, P], T], finish: Callable[[T], U]) -> Callable[Concatenate[Any, P], U]:
    """`method` of the inner object, with its signature and docstring."""

    @functools.wraps(method)
    def blocking(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> U:
        return finish(method(self._inner, *args, **kwargs))

    return blocking


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    return _forwarding(method, _run)


def _iterating(method: Callable[Concatenate[Any, P], AsyncIterator[T]]) -> Callable[Concatenate[Any, P], Iterator[T]]:
    return _forwarding(method, _iterate)


class Thread(Generic[Output]):
    """Iterating gives each `Event` of the thread and all below it once, and `Delta`s if they were asked for.

    A loop that is left can be taken up again. A broken stream is resumed from where it was.
    """

    def __init__(self, inner: AsyncThread[Output]) -> None:
        self.id = inner.id
        """A root's is also its run's."""
        self._inner = inner

    def __repr__(self) -> str:
        return f"Thread({self.id!r})"

    @property
    def cursor(self) -> int:
        """The `after_seq` with which a `watch` would go on from here."""
        return self._inner.cursor

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event | Delta:
        return next(_iterate(self._inner))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def result(self, timeout: float | None = None) -> Result[Output]:
        """Waits for the thread to end, passing over the events that have not been read.

        After `timeout` seconds it raises `TimeoutError`. The thread goes on, and can be waited for again.
        """
        return _run(self._inner.result(timeout))

    def cancel(self, reason: str = "", *, timeout: float | None = None) -> Result[Output]:
        """As the client's `cancel`."""
        return _run(self._inner.cancel(reason, timeout=timeout))

    def fork(self, at_seq: int, **options: Unpack[ForkOptions]) -> "Thread[Output]":
        """As the client's `fork`, for a root. The new thread has this one's `output_type`, but not its callbacks."""
        return Thread(_run(self._inner.fork(at_seq, **options)))

    def rerun(self, **options: Unpack[RerunOptions]) -> "Thread[Output]":
        """As the client's `rerun`, for a root. The new thread has this one's `output_type`, but not its callbacks."""
        return Thread(_run(self._inner.rerun(**options)))

    steer = _blocking(AsyncThread.steer)
    close = _forwarding(AsyncThread.close, lambda nothing: nothing)


class Reply(Generic[Output]):
    """Iterating gives the text that is meant for the user, each piece once.

    A loop that is left can be taken up again, also after the result has come.
    """

    def __init__(self, inner: AsyncReply[Output]) -> None:
        self._inner = inner

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        return next(_iterate(self._inner))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def result(self, timeout: float | None = None) -> Result[Output]:
        """Waits for the run to end. After `timeout` seconds it raises `TimeoutError`, and the run goes on."""
        return _run(self._inner.result(timeout))

    def cancel(self, reason: str = "", *, timeout: float | None = None) -> Result[Output]:
        """As the client's `cancel`. The conversation goes on from what the run had done."""
        return _run(self._inner.cancel(reason, timeout=timeout))

    run_id = _blocking(AsyncReply.run_id)
    steer = _blocking(AsyncReply.steer)
    close = _blocking(AsyncReply.close)


class Conversation:
    """A chain of runs, one for each message. The server keeps it, so this holds only its id and your defaults."""

    def __init__(self, inner: AsyncConversation) -> None:
        self.id = inner.id
        self._inner = inner

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    @overload
    def send(self, text: str, *, output_type: None = None, **options: Unpack[SendOptions]) -> Reply[Any]: ...
    @overload
    def send(self, text: str, *, output_type: type[T], **options: Unpack[SendOptions]) -> Reply[T | None]: ...
    def send(self, text: str, *, output_type: Any = None, **options: Unpack[SendOptions]) -> Reply[Any]:
        """Sends a message, and returns once it is in the log.

        The options are those of `spawn`. They replace the defaults, but `variables` and `labels` add to theirs.
        """
        settings = self._inner._settings(output_type, options)
        return Reply(AsyncReply(_run(self._inner._client.spawn(text, **settings))))

    messages = _iterating(AsyncConversation.messages)
    delete = _blocking(AsyncConversation.delete)


class RunChanges:
    """Iterating gives a `Run` for each change, until `close`. A loop that is left can be taken up again.

    If the stream breaks, or a read is interrupted, changes may have been missed, and every later read raises.
    """

    def __init__(self, inner: AsyncRunChanges) -> None:
        self._inner = inner

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Run:
        return next(_iterate(self._inner))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _forwarding(AsyncRunChanges.close, lambda nothing: nothing)


class _NeverSuspendingClient(AsyncClient):
    _open_transport = BlockingTransport


class Client:
    """`AsyncClient` for code without asyncio. Threads may share one, but only one of them should read a `Thread`."""

    def __init__(
        self, server: str | None = None, *, patience: float = DEFAULT_PATIENCE_S, **credentials: Unpack[Credentials]
    ) -> None:
        self._inner = _NeverSuspendingClient(server, patience=patience, **credentials)

    def __repr__(self) -> str:
        return repr(self._inner).removeprefix("Async")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def conversation(self, conversation_id: str, **defaults: Unpack[ConversationOptions]) -> Conversation:
        """Your conversation of that name, which its first message makes. `defaults` hold for each `send`."""
        return Conversation(self._inner.conversation(conversation_id, **defaults))

    @overload
    def spawn(self, goal: str, *, output_type: None = None, **options: Unpack[SpawnOptions]) -> Thread[Any]: ...
    @overload
    def spawn(self, goal: str, *, output_type: type[T], **options: Unpack[SpawnOptions]) -> Thread[T | None]: ...
    @functools.wraps(AsyncClient.spawn)
    def spawn(self, goal: str, **options: Any) -> Thread[Any]:
        return Thread(_run(self._inner.spawn(goal, **options)))

    @overload
    def fork(
        self, run_id: str, at_seq: int, *, output_type: None = None, **options: Unpack[ForkOptions]
    ) -> Thread[Any]: ...
    @overload
    def fork(
        self, run_id: str, at_seq: int, *, output_type: type[T], **options: Unpack[ForkOptions]
    ) -> Thread[T | None]: ...
    @functools.wraps(AsyncClient.fork)
    def fork(self, run_id: str, at_seq: int, **options: Any) -> Thread[Any]:
        return Thread(_run(self._inner.fork(run_id, at_seq, **options)))

    @overload
    def rerun(self, run_id: str, *, output_type: None = None, **options: Unpack[RerunOptions]) -> Thread[Any]: ...
    @overload
    def rerun(self, run_id: str, *, output_type: type[T], **options: Unpack[RerunOptions]) -> Thread[T | None]: ...
    @functools.wraps(AsyncClient.rerun)
    def rerun(self, run_id: str, **options: Any) -> Thread[Any]:
        return Thread(_run(self._inner.rerun(run_id, **options)))

    close = _blocking(AsyncClient.close)
    watch = _forwarding(AsyncClient.watch, Thread)
    steer = _blocking(AsyncClient.steer)
    cancel = _blocking(AsyncClient.cancel)
    approve = _blocking(AsyncClient.approve)
    answer = _blocking(AsyncClient.answer)
    list_pending = _iterating(AsyncClient.list_pending)
    accept = _blocking(AsyncClient.accept)
    revert = _blocking(AsyncClient.revert)
    set_policy = _blocking(AsyncClient.set_policy)
    get_change = _blocking(AsyncClient.get_change)
    get_run = _blocking(AsyncClient.get_run)
    list_runs = _iterating(AsyncClient.list_runs)
    watch_runs = _forwarding(AsyncClient.watch_runs, lambda opening: RunChanges(_run(opening)))
    list_conversations = _iterating(AsyncClient.list_conversations)
    get_conversation = _blocking(AsyncClient.get_conversation)
    list_messages = _iterating(AsyncClient.list_messages)
    delete_conversation = _blocking(AsyncClient.delete_conversation)
    delete_run = _blocking(AsyncClient.delete_run)
    get_value = _blocking(AsyncClient.get_value)
    get_table = _blocking(AsyncClient.get_table)
    get_prompt = _blocking(AsyncClient.get_prompt)
    read = _blocking(AsyncClient.read)
    list_profiles = _blocking(AsyncClient.list_profiles)
    get_usage = _blocking(AsyncClient.get_usage)
    get_caller = _blocking(AsyncClient.get_caller)

"""A thread as its caller holds it, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from pydantic import TypeAdapter, ValidationError
from typing_extensions import Self, TypeVar, Unpack

from tenter.client.attendant import Attendant
from tenter.client.deadline import NEVER, Deadline
from tenter.client.feed import Feed
from tenter.client.options import ForkOptions, RerunOptions
from tenter.errors import Failure
from tenter.v1.acceptance_pb2 import Change, Evidence, Verification
from tenter.v1.event_pb2 import Delta, Event
from tenter.v1.types_pb2 import OUTCOME_OK, ChildOutcome, Outcome, ThreadResult, Usage

if TYPE_CHECKING:
    from tenter.client.core import AsyncClient

Output = TypeVar("Output", covariant=True, default=Any)

_OUTCOMES: Mapping[int, str] = {number: name.removeprefix("OUTCOME_").lower() for name, number in Outcome.items()}


@dataclass(frozen=True)
class Result(Generic[Output]):
    """How a thread ended. Work that failed is a result too, and not an exception."""

    run_id: str
    thread_id: str
    outcome: str
    """`ok`, `partial`, `failed`, `rejected` or `cancelled`."""
    summary: str
    error: Failure | None
    """Set unless the outcome is `ok`."""
    output: Output = field(repr=False)
    """Text, a JSON value, a `Table`, a `Media`, or `None`. With an `output_type`, an instance of that or `None`."""
    artifacts: Sequence[str] = field(repr=False)
    """Keys for `get_value`."""
    children: Sequence[ChildOutcome] = field(repr=False)
    notes: Sequence[str] = field(repr=False)
    usage: Usage = field(repr=False)
    verification: Verification = field(repr=False)
    change: Change | None = field(repr=False)
    """Set if files changed."""
    evidence: Evidence = field(repr=False)
    handed_back: bool = field(default=False, repr=False)
    """It had taken over its parent's conversation, and gave it back in place of an answer."""

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"

    @classmethod
    async def of(cls, ended: Event, client: "AsyncClient", adapter: TypeAdapter[Any] | None = None) -> "Result":
        result = ended.ended.result
        output: Any = await (_typed_output(result, client, adapter) if adapter else client.read(result.output))
        return cls(
            run_id=ended.run_id,
            thread_id=ended.thread_id,
            outcome=_OUTCOMES.get(result.outcome, "unspecified"),
            summary=result.summary,
            error=Failure.from_proto(result.error) if result.HasField("error") else None,
            output=output,
            artifacts=list(result.artifacts),
            children=list(result.children),
            notes=list(result.notes),
            usage=result.usage,
            verification=result.verification,
            change=result.change if result.HasField("change") else None,
            evidence=result.evidence,
            handed_back=result.handed_back,
        )


async def _typed_output(result: ThreadResult, client: "AsyncClient", adapter: TypeAdapter[Any]) -> Any:
    try:
        return adapter.validate_json(await client._read_text(result.output))
    except ValidationError:
        # The server holds an answer to the schema, and knows nothing of the type's own validators.
        if result.outcome == OUTCOME_OK:
            raise
        return None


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
        attendant: Attendant | None = None,
        adapter: TypeAdapter[Any] | None = None,
    ) -> None:
        self.id = thread_id
        """A root's is also its run's."""
        self._client = client
        self._feed = feed
        self._first = first
        self._attendant = attendant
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
            self._attend()
            ended = await self._feed.finish(deadline)
            self._attend()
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
        if self._attendant:
            self._attendant.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    @property
    def _output_type(self) -> Any:
        """The client takes an adapter in place of its type."""
        return self._adapter

    async def _next(self, deadline: Deadline) -> Event | Delta | None:
        self._attend()
        first, self._first = self._first, None
        update = first or await self._feed.next(deadline)
        self._attend()
        return update

    def _attend(self) -> None:
        """Keeps the callbacks going until the thread's end, also after a `close`."""
        if self._attendant and self._feed.last:
            self._attendant.stop()
        elif self._attendant:
            self._attendant.start()

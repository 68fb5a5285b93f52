"""A thread as its caller holds it, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from typing_extensions import Self

from tenter.client.feed import Feed
from tenter.errors import Failure
from tenter.v1.acceptance_pb2 import Change, Evidence, Verification
from tenter.v1.event_pb2 import Delta, Event
from tenter.v1.types_pb2 import ChildOutcome, Outcome, Usage

if TYPE_CHECKING:
    from tenter.client.core import AsyncClient

_OUTCOMES: Mapping[int, str] = {number: name.removeprefix("OUTCOME_").lower() for name, number in Outcome.items()}


@dataclass(frozen=True)
class Result:
    """How a thread ended. Work that failed is a result too, and not an exception."""

    run_id: str
    thread_id: str
    outcome: str
    """`ok`, `partial`, `failed`, `rejected` or `cancelled`."""
    summary: str
    error: Failure | None
    """Set unless the outcome is `ok`."""
    output: Any = field(repr=False)
    """Text, a JSON value, a `Table`, a `Media`, or `None`."""
    artifacts: Sequence[str] = field(repr=False)
    """Keys for `get_value`."""
    children: Sequence[ChildOutcome] = field(repr=False)
    notes: Sequence[str] = field(repr=False)
    usage: Usage = field(repr=False)
    verification: Verification = field(repr=False)
    change: Change | None = field(repr=False)
    """Set if files changed."""
    evidence: Evidence = field(repr=False)

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"

    @classmethod
    async def of(cls, ended: Event, client: "AsyncClient") -> "Result":
        result = ended.ended.result
        return cls(
            run_id=ended.run_id,
            thread_id=ended.thread_id,
            outcome=_OUTCOMES.get(result.outcome, "unspecified"),
            summary=result.summary,
            error=Failure.from_proto(result.error) if result.HasField("error") else None,
            output=await client.read(result.output),
            artifacts=list(result.artifacts),
            children=list(result.children),
            notes=list(result.notes),
            usage=result.usage,
            verification=result.verification,
            change=result.change if result.HasField("change") else None,
            evidence=result.evidence,
        )


class AsyncThread:
    """Iterating gives each `Event` of the thread and all below it once, and `Delta`s if they were asked for.

    A loop that is left can be taken up again. A broken stream is resumed from where it was.
    """

    def __init__(self, client: "AsyncClient", thread_id: str, feed: Feed, first: Event | None = None) -> None:
        self.id = thread_id
        """A root's is also its run's."""
        self._client = client
        self._feed = feed
        self._first = first
        self._result: Result | None = None

    def __repr__(self) -> str:
        return f"AsyncThread({self.id!r})"

    @property
    def cursor(self) -> int:
        """The `after_seq` with which a `watch` would go on from here."""
        return self._first.seq - 1 if self._first else self._feed.cursor

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event | Delta:
        first, self._first = self._first, None
        update = first or await self._feed.next()
        if update is None:
            raise StopAsyncIteration
        return update

    async def result(self) -> Result:
        """Waits for the thread to end, passing over the events that have not been read."""
        if self._result is None:
            self._first = None
            self._result = await Result.of(await self._feed.finish(), self._client)
        return self._result

    async def steer(
        self, message: str, *, interrupt: bool = False, wait: bool = True, request_id: str = ""
    ) -> bool | None:
        """As the client's `steer`."""
        return await self._client.steer(self.id, message, interrupt=interrupt, wait=wait, request_id=request_id)

    async def cancel(self, reason: str = "") -> Result:
        """As the client's `cancel`."""
        return await self._client.cancel(self.id, reason)

    def close(self) -> None:
        """Closes the stream. The thread goes on, unless it was spawned with `cancel_on_disconnect`."""
        self._feed.disconnect()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

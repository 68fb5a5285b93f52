"""How a thread ended, with its output in full."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypeVar

from tenter.client.queries import Queries
from tenter.errors import Failure
from tenter.v1.acceptance_pb2 import Change, Evidence, Verification
from tenter.v1.event_pb2 import Event
from tenter.v1.types_pb2 import OUTCOME_OK, ChildOutcome, Outcome, ThreadResult, Usage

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
    async def of(cls, ended: Event, client: Queries, adapter: TypeAdapter[Any] | None = None) -> "Result":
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


async def _typed_output(result: ThreadResult, client: Queries, adapter: TypeAdapter[Any]) -> Any:
    try:
        return adapter.validate_json(await client._read_text(result.output))
    except ValidationError:
        # The server holds an answer to the schema, and knows nothing of the type's own validators.
        if result.outcome == OUTCOME_OK:
            raise
        return None

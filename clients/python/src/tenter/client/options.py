"""The options of calls: plain words, lists and times for the enums and wrappers of the wire."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict

from google.protobuf.timestamp_pb2 import Timestamp

from tenter.client.callbacks import OnApproval, OnCommandOutput, OnQuestion
from tenter.encoding import Turn, listed, to_json
from tenter.v1 import policy_pb2 as pb
from tenter.v1.acceptance_pb2 import Check
from tenter.v1.types_pb2 import Budget


@dataclass(frozen=True, kw_only=True)
class Policy:
    """One layer of permissions. `None` narrows nothing, and an empty list allows nothing. Lists hold `*` patterns."""

    tools: Sequence[str] | None = None
    """A pattern that starts with `!` takes tools out."""
    ask: Sequence[str] = ()
    """Tools that wait for `approve`."""
    sandbox: Literal["read_only", "workspace_write"] | None = None
    network: Literal["none", "all"] | None = None
    hosts: Sequence[str] | None = None
    """Narrows `network="all"` to these, such as `*.example.com` or `example.com:443`."""
    skills: Sequence[str] | None = None
    mcp: Sequence[str] | None = None

    def to_proto(self) -> pb.Policy:
        return pb.Policy(
            tools=names("tools", self.tools),
            ask=listed("ask", self.ask),
            sandbox=enum(pb.Sandbox, "SANDBOX_", self.sandbox),
            network=enum(pb.Network, "NETWORK_", self.network),
            hosts=names("hosts", self.hosts),
            skills=names("skills", self.skills),
            mcp=names("mcp", self.mcp),
        )


class ConversationOptions(TypedDict, total=False):
    """The options of `spawn` that can hold for every message."""

    profile: str
    variables: Mapping[str, str] | None
    model: str
    labels: Mapping[str, str] | None
    on_question: OnQuestion | None
    on_approval: OnApproval | None
    on_command_output: OnCommandOutput | None
    interactive: bool
    when_busy: Literal["queue", "reject", "interrupt"] | None
    output_schema: Mapping[str, Any] | str | None
    session_id: str
    criteria: Sequence[str]
    checks: Sequence[str | Check]
    workspace_roots: Sequence[str] | None
    risk: Literal["low", "medium", "high"] | None
    review: bool
    budget: Budget | None
    policy: Policy | None
    auto_accept: bool
    cancel_on_disconnect: bool


class SendOptions(ConversationOptions, total=False):
    inputs: Mapping[str, Any] | None
    after_run_id: str
    from_start: bool
    discard_change: bool
    history: Sequence[Turn]
    request_id: str
    traceparent: str


class SpawnOptions(SendOptions, total=False):
    conversation_id: str
    parent_thread_id: str
    deltas: bool


def json_text(given: object) -> str:
    """A string is taken to be JSON already."""
    return "" if given is None else given if isinstance(given, str) else to_json(given)


def names(option: str, given: Sequence[str] | None) -> pb.Names | None:
    return None if given is None else pb.Names(names=listed(option, given))


def enum(kind: Any, prefix: str, word: str | None) -> Any:
    numbers = {name.removeprefix(prefix).lower(): number for name, number in kind.items() if number}
    if word is not None and word not in numbers:
        raise ValueError(f"{word!r} is not one of {', '.join(numbers)}")
    return numbers.get(word, 0)


def timestamp(option: str, given: datetime | Timestamp | None) -> Timestamp | None:
    """Refuses a naive datetime, which may be meant as local time or as UTC."""
    if given is None or isinstance(given, Timestamp):
        return given
    if not isinstance(given, datetime):
        raise TypeError(f"`{option}` takes a datetime or a Timestamp, not a {type(given).__name__}")
    if given.utcoffset() is None:
        raise ValueError(f"`{option}` needs a datetime with a time zone, such as `datetime.now(timezone.utc)`")
    stamp = Timestamp()
    stamp.FromDatetime(given)
    return stamp

"""The options of calls: plain words, lists and times for the enums and wrappers of the wire."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict
from uuid import UUID

from google.protobuf.timestamp_pb2 import Timestamp

from tenter.client.callbacks import OnApproval, OnCommandOutput, OnQuestion
from tenter.encoding import to_json
from tenter.fields import build, listed, mistaken, text
from tenter.turns import Turn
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
        return build(
            pb.Policy,
            tools=names("tools", self.tools),
            ask=listed("ask", self.ask),
            sandbox=enum("sandbox", pb.Sandbox, "SANDBOX_", self.sandbox),
            network=enum("network", pb.Network, "NETWORK_", self.network),
            hosts=names("hosts", self.hosts),
            skills=names("skills", self.skills),
            mcp=names("mcp", self.mcp),
        )


Labels = Mapping[str, str | float | UUID]
"""A number or a UUID stands for its text."""

Steers = str | Mapping[str, str] | Sequence[tuple[str, str]]
"""One message for the root, or messages by the path of their thread. An empty path is the root's."""


class ConversationOptions(TypedDict, total=False):
    """The options of `spawn` that can hold for every message."""

    profile: str
    variables: Labels | None
    model: str
    labels: Labels | None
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
    priority: Literal["batch"] | None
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


class RerunOptions(TypedDict, total=False):
    live_tools: bool
    cancel_on_disconnect: bool
    deltas: bool
    request_id: str
    traceparent: str
    on_question: OnQuestion | None
    on_approval: OnApproval | None
    on_command_output: OnCommandOutput | None


class ForkOptions(RerunOptions, total=False):
    steers: Steers | None


def fork_steers(given: Steers | None) -> list[dict[str, str]]:
    if isinstance(given, str):
        return [{"message": given}]
    pairs = listed("steers", given.items() if isinstance(given, Mapping) else given)
    for i, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise mistaken(f"steers[{i}]", "a (path, message) pair", pair)
    return [{"path": path, "message": message} for path, message in pairs]


def layer(given: Policy | Mapping[str, Any] | None) -> pb.Policy | None:
    if given and isinstance(given, Mapping):
        given = Policy(**given)
    if given and not isinstance(given, Policy):
        raise mistaken("policy", "a Policy", given)
    return given.to_proto() if isinstance(given, Policy) else None


def json_text(given: object) -> str:
    """A string is taken to be JSON already."""
    return "" if given is None else given if isinstance(given, str) else to_json(given)


def names(option: str, given: Sequence[str] | None) -> pb.Names | None:
    if given is None:
        return None
    return pb.Names(names=[text(f"{option}[{i}]", one) for i, one in enumerate(listed(option, given))])


def enum(option: str, kind: Any, prefix: str, word: str | None) -> Any:
    numbers = {name.removeprefix(prefix).lower(): number for name, number in kind.items() if number}
    if word is not None and word not in list(numbers):
        raise ValueError(f"`{option}` is one of {', '.join(numbers)}, not {word!r}")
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

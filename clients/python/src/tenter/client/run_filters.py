"""The filters that `list_runs` and `watch_runs` share."""

from datetime import datetime
from typing import Any, Literal, TypedDict

from google.protobuf.timestamp_pb2 import Timestamp

from tenter.client.options import Labels, enum, timestamp
from tenter.v1.agent_service_pb2 import RunState
from tenter.v1.types_pb2 import Outcome


class RunFilters(TypedDict, total=False):
    """A run must match every one that is set."""

    state: Literal["queued", "running", "ended", "parked"] | None
    labels: Labels | None
    session_id: str
    pending_approval: bool
    profile: str
    outcome: Literal["ok", "partial", "failed", "rejected", "cancelled"] | None
    config_hash: str
    spawned_after: datetime | Timestamp | None
    spawned_before: datetime | Timestamp | None
    conversation_id: str
    principal: str


def to_fields(filters: RunFilters) -> dict[str, Any]:
    """The fields of either request."""
    for name in filters:
        if name not in RunFilters.__annotations__:
            raise TypeError(f"`{name}` is no filter of runs")
    return {
        **filters,
        "state": enum("state", RunState, "RUN_STATE_", filters.get("state")),
        "outcome": enum("outcome", Outcome, "OUTCOME_", filters.get("outcome")),
        "spawned_after": timestamp("spawned_after", filters.get("spawned_after")),
        "spawned_before": timestamp("spawned_before", filters.get("spawned_before")),
    }

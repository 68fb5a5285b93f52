"""Tenter's Python library: `Client` and `AsyncClient` call a server, and `Worker` gives it your code.

The generated messages are in `tenter.v1`, a private server and eval cases for tests are in `tenter.testing`, and the
extras `statistics` and `dspy` are workers of those names.
"""

from tenter.client import (
    Allow,
    Approval,
    AsyncClient,
    AsyncConversation,
    AsyncReply,
    AsyncRunChanges,
    AsyncThread,
    Client,
    Conversation,
    Deny,
    Policy,
    Question,
    Reply,
    Result,
    RunChanges,
    Table,
    Thread,
)
from tenter.errors import (
    AlreadyExists,
    FailedPrecondition,
    Failure,
    InvalidArgument,
    NotFound,
    OutOfRange,
    PermissionDenied,
    ResourceExhausted,
    TenterError,
    Unauthenticated,
    Unavailable,
)
from tenter.media import Media
from tenter.tokens import TokenSource
from tenter.v1.acceptance_pb2 import Check
from tenter.v1.event_pb2 import CommandOutput, Delta, Event
from tenter.v1.types_pb2 import Budget, ErrorDetail, Reference
from tenter.worker import Call, Cancelled, ComponentResult, PlanRequest, RejectedPlan, Worker

__all__ = [
    "Allow",
    "AlreadyExists",
    "Approval",
    "AsyncClient",
    "AsyncConversation",
    "AsyncReply",
    "AsyncRunChanges",
    "AsyncThread",
    "Budget",
    "Call",
    "Cancelled",
    "Check",
    "Client",
    "CommandOutput",
    "ComponentResult",
    "Conversation",
    "Delta",
    "Deny",
    "ErrorDetail",
    "Event",
    "FailedPrecondition",
    "Failure",
    "InvalidArgument",
    "Media",
    "NotFound",
    "OutOfRange",
    "PermissionDenied",
    "PlanRequest",
    "Policy",
    "Question",
    "Reference",
    "RejectedPlan",
    "Reply",
    "ResourceExhausted",
    "Result",
    "RunChanges",
    "Table",
    "TenterError",
    "Thread",
    "TokenSource",
    "Unauthenticated",
    "Unavailable",
    "Worker",
]

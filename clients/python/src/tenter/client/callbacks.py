"""What the callbacks for questions, approvals and commands' output are given, and what they return."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from tenter.v1.event_pb2 import CommandOutput


@dataclass(frozen=True, kw_only=True)
class Question:
    """A model's call of `ask_user`."""

    id: str
    text: str
    options: Sequence[str]
    """Answers that the model suggests. Any other text will do too."""
    run_id: str
    thread_id: str
    path: str
    expire_time: datetime
    """Then the model is told that nobody answered."""


@dataclass(frozen=True, kw_only=True)
class Approval:
    """A tool call that waits for a person."""

    id: str
    tool: str
    arguments: dict[str, Any]
    """All of them, however long. They are a model's words, so show them with `repr` or as JSON."""
    unread_steers: Sequence[str]
    """Messages that the model had not read when it made the call, and that the approver should."""
    run_id: str
    thread_id: str
    path: str
    expire_time: datetime
    """Then the call is denied."""


@dataclass(frozen=True)
class Allow:
    """Lets the call run. The model is told `reason`, and the log and the tool `approver`."""

    reason: str = ""
    _: KW_ONLY
    arguments: Mapping[str, Any] | BaseModel | None = None
    """They replace all of the call's, and must fit the tool's schema."""
    approver: str = ""


@dataclass(frozen=True)
class Deny:
    """Refuses the call. The model is told `reason`, and the log `approver`."""

    reason: str = ""
    _: KW_ONLY
    approver: str = ""


OnQuestion = Callable[[Question], str | Awaitable[str]]
OnApproval = Callable[[Approval], bool | Allow | Deny | Awaitable[bool | Allow | Deny]]
OnCommandOutput = Callable[[CommandOutput], object]

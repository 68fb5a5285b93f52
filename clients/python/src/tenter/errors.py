"""What can go wrong: a call that the server refuses (`TenterError`), and work that fails (`Failure`)."""

from collections.abc import Iterable, Mapping
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from tenter.v1.types_pb2 import Error, ErrorDetail


class TenterError(Exception):
    """A call was refused, or did not get through. Match on the class or on `reason`; the wording may improve."""

    def __init__(
        self,
        message: str,
        code: grpc.StatusCode = grpc.StatusCode.UNKNOWN,
        reason: str = "",
        field: str = "",
        retry_after: float | None = None,
        *,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.reason = reason
        """Such as `PROFILE_NOT_FOUND`. Empty if the error came from the network and not from Tenter."""
        self.field = field
        """The field of the request that is at fault, if one is."""
        self.retry_after = retry_after
        """Seconds after which the call may succeed, if the server said."""
        self.metadata = dict(metadata or {})
        """The `ErrorInfo`'s metadata. For a quota: `per`, `value`, `limit` and, if it has one, `window`."""

    def __str__(self) -> str:
        return f"{self.message} ({self.reason or self.code.name})"


class InvalidArgument(TenterError):
    """The request is not valid; `field` says where."""


class NotFound(TenterError):
    """There is no such profile, run, thread, value, model call, approval, question, conversation or pool."""


class AlreadyExists(TenterError):
    """The request id came before with another request."""


class FailedPrecondition(TenterError):
    """The request is valid, but not in this state or under this config."""


class OutOfRange(TenterError):
    """A cursor, or the event to fork at or to end a patch at, is past the end of the log."""


class ResourceExhausted(TenterError):
    """A budget, a quota or one of the server's limits is used up. For a quota, `retry_after` may be weeks."""


class Unauthenticated(TenterError):
    """The token is missing, unknown or expired."""


class PermissionDenied(TenterError):
    """The token does not allow this."""


class Unavailable(TenterError):
    """The server cannot be reached, or is shutting down. The call is safe to repeat with the same request id."""


_CLASSES: dict[grpc.StatusCode, type[TenterError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidArgument,
    grpc.StatusCode.NOT_FOUND: NotFound,
    grpc.StatusCode.ALREADY_EXISTS: AlreadyExists,
    grpc.StatusCode.FAILED_PRECONDITION: FailedPrecondition,
    grpc.StatusCode.OUT_OF_RANGE: OutOfRange,
    grpc.StatusCode.RESOURCE_EXHAUSTED: ResourceExhausted,
    grpc.StatusCode.UNAUTHENTICATED: Unauthenticated,
    grpc.StatusCode.PERMISSION_DENIED: PermissionDenied,
    grpc.StatusCode.UNAVAILABLE: Unavailable,
}
# How gRPC reports a stream that a proxy reset. Tenter's own errors of these codes have a reason.
_RESET = (grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN, grpc.StatusCode.CANCELLED)


def from_rpc(error: Any) -> TenterError:
    """Reads a `grpc.RpcError`, blocking or asyncio."""
    code, info, retry = error.code(), error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            try:
                for detail in status_pb2.Status.FromString(value).details:
                    if not detail.Unpack(info):
                        detail.Unpack(retry)
            except DecodeError:
                break
    kind = Unavailable if code in _RESET and not info.reason else _CLASSES.get(code, TenterError)
    retry_after = retry.retry_delay.ToTimedelta().total_seconds() if retry.HasField("retry_delay") else None
    field = info.metadata.get("field", "")
    return kind(error.details() or "", code, info.reason, field, retry_after, metadata=info.metadata)


class Failure(Exception):
    """Why work failed. A result carries one, and a worker's code raises one to choose its own category and code.

    A component's failure of the category `params` or `data` can be repaired. A detail has `loc`, `type`, `msg` and
    `hint`.
    """

    def __init__(
        self, category: str, code: str, message: str, details: Iterable[ErrorDetail | Mapping[str, str]] = ()
    ) -> None:
        super().__init__(category, code, message)
        self.category = category
        self.code = code
        self.message = message
        self.details = [one if isinstance(one, ErrorDetail) else ErrorDetail(**one) for one in details]

    def __str__(self) -> str:
        return f"{self.message} ({self.category}/{self.code})"

    @classmethod
    def from_proto(cls, error: Error) -> "Failure":
        return cls(error.category, error.code, error.message, error.details)

    def to_proto(self) -> Error:
        # The text of an exception may quote a file name that is not UTF-8, which protobuf would refuse.
        message = str(self.message).encode(errors="backslashreplace").decode()
        return Error(category=str(self.category), code=str(self.code), message=message, details=self.details)

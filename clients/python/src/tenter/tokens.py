"""The bearer token of each call, and what to do when it has expired."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

from tenter.errors import TenterError

Metadata = tuple[tuple[str, str], ...]
TokenSource = Callable[[], str | Awaitable[str]]
"""Gives the current token. It is asked for each call, so it should keep a token until shortly before it expires."""

_RENEWALS = 3
_PAUSE_S = 0.05


class Bearer:
    """A fixed token, or the function that gives one."""

    def __init__(self, token: str | TokenSource) -> None:
        self._source = token if callable(token) else None
        self._fixed = () if callable(token) else _metadata(token)

    @property
    def is_renewable(self) -> bool:
        return self._source is not None

    def metadata(self) -> Metadata:
        if self._source is None:
            return self._fixed
        token = self._source()
        if inspect.iscoroutine(token):
            token.close()
            raise TypeError("the `token` of a blocking client is not awaited, so it cannot be an `async def`")
        return _metadata(token)

    async def metadata_async(self) -> Metadata:
        """A sync function runs in a thread, since it may go to the network."""
        source = self._source
        if source is None:
            return self._fixed
        token = source() if inspect.iscoroutinefunction(source) else await asyncio.to_thread(source)
        return _metadata(await token if inspect.isawaitable(token) else token)


class Renewals:
    """Counts the expiries since a token last worked, so that a function which has no fresh one is given up on."""

    def __init__(self, bearer: Bearer) -> None:
        self._limit = _RENEWALS if bearer.is_renewable else 0
        self._count = 0

    def reset(self) -> None:
        self._count = 0

    def next_pause(self, expiry: TenterError) -> float:
        """Seconds until the try with a new token. Raises `expiry` if there will be none."""
        if self._count == self._limit:
            self.reset()
            raise expiry
        self._count += 1
        return self._count * _PAUSE_S


def has_expired(error: TenterError) -> bool:
    return error.reason == "TOKEN_EXPIRED"


def _metadata(token: object) -> Metadata:
    """No message quotes the token, as gRPC's own would."""
    if not isinstance(token, str):
        raise TypeError(f"the `token` function must return a str, not a {type(token).__name__}")
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("the token must be printable ASCII")
    return (("authorization", f"Bearer {token}"),) if token else ()

"""Which failed calls are tried again, for how long, and how often."""

import logging
import math
import time

from tenter.client.deadline import NEVER, Deadline
from tenter.client.streams import HungUp
from tenter.client.transport import Transport
from tenter.connection import pauses
from tenter.errors import TenterError, Unavailable
from tenter.tokens import Renewals, has_expired

log = logging.getLogger("tenter.client")

# These wake a sleeping run. They wait for room to do so, since a refusal would lose what a person has said.
_WAKING = ("Steer", "Approve", "Answer", "SetPolicy")


class Patience:
    """Counts from the first failure since the server was last heard from. `method` is the call's, if it has but one."""

    def __init__(self, transport: Transport, seconds: float, method: str = "") -> None:
        self._transport = transport
        self._seconds = seconds
        self._waits_for_room = method in _WAKING
        self._give_up_at: float | None = None
        self._pauses = pauses()
        self._renewals = Renewals(transport.connection.bearer)

    def reset(self) -> None:
        """Notes that the server has answered, so that the next failure is the first of a row."""
        self._give_up_at = None
        self._renewals.reset()

    async def wait(self, error: TenterError, deadline: Deadline = NEVER) -> None:
        """Returns when it is time for another try, or raises `error` if there will be none."""
        if isinstance(error, HungUp):
            return
        if has_expired(error):
            self._give_up_at = None
            pause = self._renewals.next_pause(error)
        elif isinstance(error, Unavailable):
            pause = self._next_pause(error, 0)
        elif self._waits_for_room and error.reason == "TOO_MANY_RUNS":
            pause = self._next_pause(error, error.retry_after or 0)
        else:
            raise error
        await self._transport.sleep(min(pause, deadline.left() or math.inf))

    def _next_pause(self, error: TenterError, at_least: float) -> float:
        now = time.monotonic()
        if self._give_up_at is None:
            self._give_up_at, self._pauses = now + self._seconds, pauses()
            if self._seconds:
                server = self._transport.connection.authority
                log.warning("%s is unavailable; trying for up to %g s: %s", server, self._seconds, error)
        left = self._give_up_at - now
        if left <= 0:
            self.reset()
            raise error
        return min(max(next(self._pauses), at_least), left)

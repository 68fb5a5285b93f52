"""How long, and how often, a call is tried again while the server is unavailable."""

import logging
import math
import time

from tenter.client.deadline import NEVER, Deadline
from tenter.client.streams import HungUp
from tenter.client.transport import Transport
from tenter.connection import pauses
from tenter.errors import Unavailable

log = logging.getLogger("tenter.client")


class Patience:
    """Counts from the first failure since the server was last heard from."""

    def __init__(self, transport: Transport, seconds: float) -> None:
        self._transport = transport
        self._seconds = seconds
        self._give_up_at: float | None = None
        self._pauses = pauses()

    def renew(self) -> None:
        self._give_up_at = None

    async def wait(self, error: Unavailable, deadline: Deadline = NEVER) -> None:
        """Returns when it is time for another try, or raises `error` if there will be none."""
        if isinstance(error, HungUp):
            return
        now = time.monotonic()
        if self._give_up_at is None:
            self._give_up_at, self._pauses = now + self._seconds, pauses()
            if self._seconds:
                server = self._transport.connection.authority
                log.warning("%s is unavailable; trying for up to %g s: %s", server, self._seconds, error)
        left = self._give_up_at - now
        if left <= 0:
            self.renew()
            raise error
        await self._transport.sleep(min(next(self._pauses), left, deadline.left() or math.inf))

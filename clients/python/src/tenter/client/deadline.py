"""How long a caller is willing to wait."""

import math
import threading
import time
from numbers import Real

# Even a timeout of 0 needs a moment to read what has already come.
_LEAST_S = 0.02


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        if not isinstance(timeout, Real | None):
            raise TypeError(f"`timeout` takes seconds as a number, or None, not {timeout!r}")
        self._timeout = timeout
        self._at = math.inf if timeout is None else time.monotonic() + max(_LEAST_S, timeout)

    def left(self) -> float | None:
        """Seconds, or `None` for no limit. Raises `TimeoutError` once there are none."""
        left = self._at - time.monotonic()
        if left <= 0:
            raise self.error()
        return left if left < threading.TIMEOUT_MAX else None

    def error(self) -> TimeoutError:
        return TimeoutError(f"there was no result within {self._timeout} s; you can wait for it again")


NEVER = Deadline(None)

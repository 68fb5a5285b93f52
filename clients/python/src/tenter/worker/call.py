"""What a worker's code knows of the call that it serves, and can ask of the server meanwhile."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import CancelledError
from datetime import datetime, timezone

from tenter.errors import Failure
from tenter.turns import Turn, to_messages
from tenter.v1 import worker_service_pb2 as pb


class Cancelled(BaseException):
    """Unwinds a sync function whose call was cancelled. As with asyncio's own, `except Exception` lets it through."""


class Call:
    """A function gets one by having a parameter of this type."""

    def __init__(
        self, call: pb.Call, stopping: threading.Event, ask: Callable[[pb.ModelCall], Awaitable[pb.ModelReply]]
    ) -> None:
        self.call_id: str = call.call_id
        """The same in every attempt, across restarts: a key for your own idempotence."""
        self.attempt: int = call.attempt
        """From 1."""
        self.run_id: str = call.run_id
        self.thread_id: str = call.thread_id
        self.path: str = call.path
        self.labels: dict[str, str] = dict(call.labels)
        self.principal: str = call.principal
        """Whose run it is. Unlike a label, no caller can choose it."""
        self.deadline: datetime = call.deadline.ToDatetime(timezone.utc)
        """Then the server cancels the call."""
        self.goal: str = call.goal
        """The thread's goal or, for a component, its plan's objective."""
        self.trace_context: dict[str, str] = dict(call.trace_context)
        """`traceparent` and `tracestate`, if the run is traced. With OpenTelemetry installed they are current."""
        self.approver: str | None = call.tool.approver if call.tool.HasField("approver") else None
        """Who approved this call of a tool, or `None` if no person did. It is empty if they gave no name."""
        self._stopping = stopping
        self._ask = ask
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.current_thread()

    def __repr__(self) -> str:
        return f"Call({self.call_id!r}, attempt={self.attempt}, path={self.path!r})"

    @property
    def cancelled(self) -> bool:
        """Nobody wants the answer any more. A thread cannot be interrupted, so a long sync function should look."""
        return self._stopping.is_set()

    def raise_if_cancelled(self) -> None:
        if self.cancelled:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """For a sync function: `time.sleep`, but a cancel ends it with `Cancelled`."""
        self._refuse_to_block("asyncio.sleep")
        self._stopping.wait(seconds)
        self.raise_if_cancelled()

    def ask(
        self,
        key: str,
        prompt: str | Sequence[Turn],
        *,
        system: str = "",
        model: str = "",
        temperature: float | None = None,
        json: bool = False,
    ) -> str:
        """For a sync function: `ask_async`, blocking. A cancel ends it with `Cancelled`."""
        self._refuse_to_block("call.ask_async")
        self.raise_if_cancelled()
        asking = self.ask_async(key, prompt, system=system, model=model, temperature=temperature, json=json)
        try:
            return asyncio.run_coroutine_threadsafe(asking, self._loop).result()
        except CancelledError:
            raise Cancelled from None

    async def ask_async(
        self,
        key: str,
        prompt: str | Sequence[Turn],
        *,
        system: str = "",
        model: str = "",
        temperature: float | None = None,
        json: bool = False,
    ) -> str:
        """Asks a model through the server, which charges, logs and traces it. Raises `Failure` if there is no answer.

        `key` names the question within this call. The same key gets the same answer at no cost, also in a later
        attempt. `model` is an alias or a name, by default the thread's. `json` asks for a JSON object.
        """
        request = pb.ModelCall(
            call_id=self.call_id,
            attempt=self.attempt,
            key=key,
            system=system,
            messages=to_messages([("user", prompt)] if isinstance(prompt, str) else prompt, "prompt"),
            model=model,
            temperature=temperature,
            json=json,
        )
        reply = await self._ask(request)
        if reply.HasField("error"):
            raise Failure.from_proto(reply.error)
        return reply.text

    def _refuse_to_block(self, instead: str) -> None:
        if threading.current_thread() is self._loop_thread:
            raise RuntimeError(f"this would block the worker; in an async function, use `await {instead}(...)`")

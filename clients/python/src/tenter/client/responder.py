"""Puts a thread's questions and approvals to the caller's callbacks, and sends what they return."""

import asyncio
import contextlib
import copy
import inspect
import json
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import timezone
from typing import TYPE_CHECKING, Any

from tenter.client import background
from tenter.client.callbacks import Allow, Approval, Deny, OnApproval, OnQuestion, Question
from tenter.client.transport import Transport
from tenter.errors import FailedPrecondition, NotFound, Unavailable
from tenter.v1 import agent_service_pb2 as pb
from tenter.v1.event_pb2 import Event

if TYPE_CHECKING:
    from tenter.client.core import AsyncClient

log = logging.getLogger("tenter.client")
_RETRY_S = 1.0


class Responder:
    """It has a stream of its own, so callbacks neither wait for the caller's reading nor hold it up.

    What goes wrong is given to `report`.
    """

    def __init__(
        self,
        client: "AsyncClient",
        thread_id: str,
        on_question: OnQuestion | None,
        on_approval: OnApproval | None,
        report: Callable[[BaseException], None],
    ) -> None:
        self._client = client
        self._thread_id = thread_id
        self._on_question = on_question
        self._on_approval = on_approval
        self._report = report
        self._task: asyncio.Task[None] | None = None
        self._pid = os.getpid()

    def start(self) -> None:
        """Does nothing if it has started, or has no callback."""
        if self._task is not None and self._pid != os.getpid():
            raise RuntimeError(
                "this thread's callbacks run in the process that forked this one; "
                "to follow it here, use `client.watch(thread.id)`"
            )
        if self._task is None and (self._on_question or self._on_approval):
            self._pid = os.getpid()
            self._task = self._client._transport.in_background(self._follow)

    def stop(self) -> None:
        task, self._task = self._task, None
        if task:
            background.stop(task)

    async def _follow(self, transport: Transport) -> None:
        # The same client, over a transport that suits the loop in which this runs.
        client = copy.copy(self._client)
        client._transport = transport
        # A person can take only one request at a time.
        one_at_a_time = asyncio.Lock()
        waiting: dict[str, asyncio.Task[None]] = {}
        tasks: list[asyncio.Task[None]] = []

        async def respond(request_id: str, event: Event) -> None:
            try:
                async with one_at_a_time:
                    await (self._answer if event.HasField("question_asked") else self._decide)(client, event)
            except asyncio.CancelledError:
                if request_id in waiting:
                    self._report(RuntimeError("a callback was cancelled while its request still waited"))
            except BaseException as error:
                self._report(error)

        try:
            async for event in _events(client, self._thread_id):
                if request_id := self._request_in(event):
                    waiting[request_id] = asyncio.create_task(respond(request_id, event))
                    tasks.append(waiting[request_id])
                elif task := waiting.pop(_settled_in(event), None):
                    task.cancel()
        except Exception as error:
            self._task = None  # Reading on starts it again.
            self._report(error)
        finally:
            left = list(waiting.values())
            waiting.clear()
            for task in left:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _request_in(self, event: Event) -> str:
        """The id of a request that there is a callback for."""
        if event.HasField("question_asked"):
            return event.question_asked.question_id if self._on_question else ""
        return event.approval_requested.approval_id if self._on_approval else ""

    async def _answer(self, client: "AsyncClient", event: Event) -> None:
        asked, thread = event.question_asked, await _present_state(client, event)
        if all(one.question_id != asked.question_id for one in thread.questions):
            return
        question = Question(
            id=asked.question_id,
            text=asked.question,
            options=list(asked.options),
            run_id=event.run_id,
            thread_id=event.thread_id,
            path=event.path,
            expire_time=asked.expire_time.ToDatetime(timezone.utc),
        )
        text = await _call(self._on_question, question)
        if not isinstance(text, str):
            raise TypeError(f"`on_question` must return a str, not {text!r}")
        with _unless_settled():
            await client.answer(question.id, text)

    async def _decide(self, client: "AsyncClient", event: Event) -> None:
        requested, thread = event.approval_requested, await _present_state(client, event)
        if all(one.approval_id != requested.approval_id for one in thread.approvals):
            return
        approval = Approval(
            id=requested.approval_id,
            tool=requested.tool,
            arguments=await _whole_arguments(client, event),
            unread_steers=[steer.message for steer in thread.unread_steers],
            run_id=event.run_id,
            thread_id=event.thread_id,
            path=event.path,
            expire_time=requested.expire_time.ToDatetime(timezone.utc),
        )
        decision = await _call(self._on_approval, approval)
        if isinstance(decision, bool):
            decision = Allow() if decision else Deny()
        # Truth is not enough: the text "no" would allow the call.
        if not isinstance(decision, Allow | Deny):
            raise TypeError(f"`on_approval` must return a bool, an Allow or a Deny, not {decision!r}")
        with _unless_settled():
            await client.approve(
                approval.id,
                allow=isinstance(decision, Allow),
                reason=decision.reason,
                approver=decision.approver,
                arguments=decision.arguments if isinstance(decision, Allow) else None,
            )


def _settled_in(event: Event) -> str:
    return event.question_settled.question_id or event.approval_settled.approval_id


async def _events(client: "AsyncClient", thread_id: str) -> AsyncIterator[Event]:
    """Outlasts any outage, which the caller learns of from their own stream."""
    async with client.watch(thread_id) as thread:
        while True:
            try:
                update = await anext(thread, None)
            except Unavailable:
                await asyncio.sleep(_RETRY_S)
                continue
            if update is None:
                return
            if isinstance(update, Event):
                yield update


async def _present_state(client: "AsyncClient", event: Event) -> pb.Thread:
    """The event may be an old one, whose settlement the stream has not reached."""
    with contextlib.suppress(NotFound):
        now = await client.get_run(event.run_id)
        # A request that a fork copied is history. The run says which those are, as a child's own events do not.
        if event.seq <= now.run.source_seq:
            return pb.Thread()
        for thread in now.threads:
            if thread.thread_id == event.thread_id:
                return thread
    return pb.Thread()


async def _whole_arguments(client: "AsyncClient", event: Event) -> dict[str, Any]:
    requested, text = event.approval_requested, event.approval_requested.arguments
    if requested.arguments_cut:
        async with client.watch(event.thread_id, after_seq=requested.call - 1, follow=False) as thread:
            call = await anext(thread)
        assert isinstance(call, Event)
        text = await client._read_text(call.tool_call.arguments)
    arguments: dict[str, Any] = json.loads(text)
    return arguments


async def _call(callback: Any, request: Question | Approval) -> Any:
    abandoned = threading.Event()

    def blocking() -> Any:
        try:
            return callback(request)
        except Exception:
            if abandoned.is_set():
                log.exception("a callback failed after its request %s had been settled", request.id)
            raise

    try:
        value = callback(request) if inspect.iscoroutinefunction(callback) else await background.in_thread(blocking)
    finally:
        abandoned.set()
    return await value if inspect.isawaitable(value) else value


@contextlib.contextmanager
def _unless_settled() -> Iterator[None]:
    try:
        yield
    except NotFound:
        pass  # Its run was deleted.
    except FailedPrecondition as error:
        if error.reason not in ("QUESTION_SETTLED", "APPROVAL_SETTLED"):
            raise

"""`AsyncClient`: every call of the service. Each is safe to repeat, so each is repeated while the server is away."""

import json
import sys
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, SupportsIndex, TypeVar, overload

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from pydantic import BaseModel, TypeAdapter
from typing_extensions import Self, Unpack

from tenter import tracing
from tenter.client.attendant import Attendant
from tenter.client.callbacks import OnApproval, OnCommandOutput, OnQuestion
from tenter.client.conversation import AsyncConversation
from tenter.client.deadline import Deadline
from tenter.client.feed import Feed
from tenter.client.options import (
    ConversationOptions,
    ForkOptions,
    Labels,
    Policy,
    RerunOptions,
    SpawnOptions,
    Steers,
    enum,
    fork_steers,
    json_text,
    layer,
    names,
    timestamp,
)
from tenter.client.patience import Patience
from tenter.client.run_changes import AsyncRunChanges
from tenter.client.run_filters import RunFilters, to_fields
from tenter.client.streams import Stream
from tenter.client.thread import AsyncThread, Result
from tenter.client.transport import AsyncioTransport, Transport
from tenter.client.values import from_pieces, text_of, to_inputs
from tenter.connection import Connection, Credentials
from tenter.errors import NotFound, TenterError, Unavailable
from tenter.fields import build, listed, mistaken
from tenter.turns import Turn, to_messages
from tenter.v1 import agent_service_pb2 as pb
from tenter.v1.acceptance_pb2 import Change, Check, Risk
from tenter.v1.conversation_pb2 import Conversation, WhenBusy
from tenter.v1.event_pb2 import Event, QuestionAnswered
from tenter.v1.policy_pb2 import DECISION_ALLOW, DECISION_DENY, ApprovalSettled
from tenter.v1.tenants_pb2 import GetCallerRequest, GetCallerResponse, GetUsageRequest, GetUsageResponse, Priority
from tenter.v1.types_pb2 import Assignment, Budget, Reference, Value

T = TypeVar("T")

DEFAULT_PATIENCE_S = 60.0
_LARGEST_PAGE = 1000


class AsyncClient:
    """A connection to `server`, by default `$TENTER_SERVER` or `http://127.0.0.1:50051`. `https://` means TLS.

    While the server is unavailable a call is tried for up to `patience` seconds, and then raises `Unavailable`. A
    call that finds no room to wake a sleeping run waits as long. If `token` is a function, a call or a stream whose
    token has expired goes on with a new one. Any other refusal raises its `TenterError` at once.
    """

    _open_transport: Callable[[Connection], Transport] = AsyncioTransport

    def __init__(
        self, server: str | None = None, *, patience: float = DEFAULT_PATIENCE_S, **credentials: Unpack[Credentials]
    ) -> None:
        self._transport = self._open_transport(Connection.to(server, **credentials))
        self._patience = patience

    def __repr__(self) -> str:
        return f"AsyncClient({self._transport.connection.authority!r})"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connection and its streams."""
        await self._transport.close()

    def conversation(self, conversation_id: str, **defaults: Unpack[ConversationOptions]) -> AsyncConversation:
        """Your conversation of that name, which its first message makes. `defaults` hold for each `send`."""
        return AsyncConversation(self, conversation_id, defaults)

    @overload
    async def spawn(
        self, goal: str, *, output_type: None = None, **options: Unpack[SpawnOptions]
    ) -> AsyncThread[Any]: ...
    @overload
    async def spawn(
        self, goal: str, *, output_type: type[T], **options: Unpack[SpawnOptions]
    ) -> AsyncThread[T | None]: ...
    async def spawn(
        self,
        goal: str,
        *,
        profile: str = "",
        inputs: Mapping[str, Any] | None = None,
        history: Sequence[Turn] = (),
        session_id: str = "",
        labels: Labels | None = None,
        parent_thread_id: str = "",
        criteria: Sequence[str] = (),
        checks: Sequence[str | Check] = (),
        workspace_roots: Sequence[str] | None = None,
        risk: Literal["low", "medium", "high"] | None = None,
        review: bool = False,
        budget: Budget | None = None,
        policy: Policy | None = None,
        auto_accept: bool = False,
        priority: Literal["batch"] | None = None,
        cancel_on_disconnect: bool = False,
        deltas: bool = False,
        request_id: str = "",
        traceparent: str = "",
        conversation_id: str = "",
        after_run_id: str = "",
        from_start: bool = False,
        discard_change: bool = False,
        when_busy: Literal["queue", "reject", "interrupt"] | None = None,
        interactive: bool = False,
        variables: Labels | None = None,
        model: str = "",
        output_schema: Mapping[str, Any] | str | None = None,
        output_type: Any = None,
        on_question: OnQuestion | None = None,
        on_approval: OnApproval | None = None,
        on_command_output: OnCommandOutput | None = None,
    ) -> AsyncThread[Any]:
        """Starts a thread, and returns once it is in the log. The options are those of `tenter.v1.SpawnRequest`.

        An input is text, a JSON value, a `Path`, a `Table`, a DataFrame, a `Media` or a `Reference`. With a
        `request_id` of your own, a repeat by another process attaches to the same thread. `traceparent` defaults to
        the current span.

        `output_type`, such as a Pydantic model, is sent as the `output_schema`, and the result's `output` is one.
        `on_question` and `on_approval` are called in the background, one request at a time. What they raise, and the
        server's refusal of what they return, is raised where the thread is read; the request then still waits.

        `on_command_output` gets each piece of what a `shell` call or a check prints, with or without `deltas`. Whoever
        reads the thread calls it, between updates, so it should be quick.
        """
        if output_type is not None and output_schema is not None:
            raise ValueError("give `output_type` or `output_schema`, not both")
        adapter = _adapter(output_type)
        assignment = build(
            Assignment,
            goal=goal,
            criteria=listed("criteria", criteria),
            checks=[Check(command=one) if isinstance(one, str) else one for one in listed("checks", checks)],
            workspace_roots=names("workspace_roots", workspace_roots),
            risk=enum("risk", Risk, "RISK_", risk),
            review=review,
        )
        request = build(
            pb.SpawnRequest,
            request_id=request_id,
            profile=profile,
            assignment=assignment,
            inputs=to_inputs(inputs),
            history=to_messages(history),
            session_id=session_id,
            labels=labels,
            parent_thread_id=parent_thread_id,
            budget=budget,
            policy=layer(policy),
            auto_accept=auto_accept,
            priority=enum("priority", Priority, "PRIORITY_", priority),
            cancel_on_disconnect=cancel_on_disconnect,
            deltas=deltas,
            conversation_id=conversation_id,
            after_run_id=after_run_id,
            from_start=from_start,
            discard_change=discard_change,
            when_busy=enum("when_busy", WhenBusy, "WHEN_BUSY_", when_busy),
            # A child is interactive if its run is.
            interactive=interactive or (on_question is not None and not parent_thread_id),
            variables=variables,
            model=model,
            output_schema=json_text(adapter.json_schema() if adapter else output_schema),
        )
        return await self._start("Spawn", request, traceparent, adapter, on_question, on_approval, on_command_output)

    @overload
    async def fork(
        self, run_id: str, at_seq: int, *, output_type: None = None, **options: Unpack[ForkOptions]
    ) -> AsyncThread[Any]: ...
    @overload
    async def fork(
        self, run_id: str, at_seq: int, *, output_type: type[T], **options: Unpack[ForkOptions]
    ) -> AsyncThread[T | None]: ...
    async def fork(
        self,
        run_id: str,
        at_seq: int,
        *,
        steers: Steers | None = None,
        live_tools: bool = False,
        cancel_on_disconnect: bool = False,
        deltas: bool = False,
        request_id: str = "",
        traceparent: str = "",
        output_type: Any = None,
        on_question: OnQuestion | None = None,
        on_approval: OnApproval | None = None,
        on_command_output: OnCommandOutput | None = None,
    ) -> AsyncThread[Any]:
        """Starts a new run as another was at its event `at_seq`, under the config that this source began with.

        Its events up to `forked` are copies of the source's. The callbacks get no request from among them: one that is
        still needed is asked again. `steers` is a message for the root, or a mapping or pairs of path and message.

        A call of a tool that can have an outside effect gets the source's result, if the source made the same call.
        Any other is denied, unless `live_tools` is set.

        The other options are as for `spawn`, but the schema of the answer, and whether agents can ask questions, are
        the source's. So `output_type` only reads the answer.
        """
        request = build(
            pb.ForkRequest,
            request_id=request_id,
            run_id=run_id,
            at_seq=at_seq,
            steers=fork_steers(steers),
            live_tools=live_tools,
            cancel_on_disconnect=cancel_on_disconnect,
            deltas=deltas,
        )
        return await self._start(
            "Fork", request, traceparent, _adapter(output_type), on_question, on_approval, on_command_output
        )

    @overload
    async def rerun(
        self, run_id: str, *, output_type: None = None, **options: Unpack[RerunOptions]
    ) -> AsyncThread[Any]: ...
    @overload
    async def rerun(
        self, run_id: str, *, output_type: type[T], **options: Unpack[RerunOptions]
    ) -> AsyncThread[T | None]: ...
    async def rerun(
        self,
        run_id: str,
        *,
        live_tools: bool = False,
        cancel_on_disconnect: bool = False,
        deltas: bool = False,
        request_id: str = "",
        traceparent: str = "",
        output_type: Any = None,
        on_question: OnQuestion | None = None,
        on_approval: OnApproval | None = None,
        on_command_output: OnCommandOutput | None = None,
    ) -> AsyncThread[Any]:
        """Runs another run's spawn again under today's config. The options are as for `fork`.

        A model call that the source made too gets the recorded answer, and costs nothing. It has no deltas: its text
        is in its `llm_result`, which is marked `reused`.
        """
        request = build(
            pb.RerunRequest,
            request_id=request_id,
            run_id=run_id,
            live_tools=live_tools,
            cancel_on_disconnect=cancel_on_disconnect,
            deltas=deltas,
        )
        return await self._start(
            "Rerun", request, traceparent, _adapter(output_type), on_question, on_approval, on_command_output
        )

    def watch(
        self,
        thread_id: str,
        *,
        after_seq: int = 0,
        deltas: bool = False,
        follow: bool = True,
        on_question: OnQuestion | None = None,
        on_approval: OnApproval | None = None,
        on_command_output: OnCommandOutput | None = None,
    ) -> AsyncThread:
        """A thread's events after `after_seq`. Without `follow`, iterating stops at those that exist now.

        The server is not asked until the first read, so that is where `NotFound` is raised. From then on the
        callbacks get each request that waits, as for `spawn`, even one from before `after_seq`, and what commands
        print.
        """
        feed = Feed(
            self._transport,
            self._patience,
            self._watcher(thread_id),
            lambda event: _ends(thread_id, event),
            cursor=after_seq,
            follow=follow,
            deltas=deltas,
            on_command_output=on_command_output,
        )
        attendant = Attendant(self, thread_id, on_question, on_approval, feed.interrupt)
        return AsyncThread(self, thread_id, feed, attendant=attendant)

    async def steer(
        self, thread_id: str, message: str, *, interrupt: bool = False, wait: bool = True, request_id: str = ""
    ) -> bool | None:
        """Puts a message into the thread's next model request, and says whether a model answered one that held it.

        `interrupt` abandons the answer that is being written. Without `wait` it returns `None` once it is logged.
        """
        request_id = request_id or str(uuid.uuid4())
        request = build(
            pb.SteerRequest, request_id=request_id, thread_id=thread_id, message=message, interrupt=interrupt
        )
        feed = self._repeating("Steer", request, lambda event: event.HasField("steer_settled" if wait else "steered"))
        last = await feed.finish()
        return last.steer_settled.delivered if wait else None

    async def cancel(self, thread_id: str, reason: str = "", *, timeout: float | None = None) -> Result:
        """Stops a thread and all below it, and returns its result. A thread that had ended keeps its own.

        After `timeout` seconds it raises `TimeoutError`. The server may not have got the cancel, which can be repeated.
        """
        return await Result.of(await self._cancel(thread_id, reason, timeout), self)

    async def approve(
        self,
        approval_id: str,
        *,
        allow: bool = True,
        reason: str = "",
        approver: str = "",
        arguments: Mapping[str, Any] | BaseModel | str | None = None,
    ) -> ApprovalSettled:
        """Answers an `approval_requested` event. The model is told `reason`, and the log `approver`.

        `arguments` replace all of the call's, and must fit the tool's schema.
        """
        decision = DECISION_ALLOW if allow else DECISION_DENY
        request = build(
            pb.ApproveRequest,
            approval_id=approval_id,
            decision=decision,
            reason=reason,
            approver=approver,
            arguments=json_text(arguments),
        )
        response: pb.ApproveResponse = await self._call("Approve", request)
        return response.settled

    async def answer(self, question_id: str, text: str) -> QuestionAnswered:
        """Answers a `question_asked` event. `text` is the result of the model's `ask_user`."""
        response: pb.AnswerResponse = await self._call(
            "Answer", build(pb.AnswerRequest, question_id=question_id, text=text)
        )
        return response.answered

    async def list_pending(
        self, *, conversation_id: str = "", labels: Labels | None = None, principal: str = "", page_size: int = 0
    ) -> AsyncIterator[pb.Pending]:
        """The approvals and questions that wait, the newest run's first. Pages are fetched as they are needed.

        A `principal` other than the caller takes `see_all` or `control_all`.
        """
        request = build(
            pb.ListPendingRequest,
            conversation_id=conversation_id,
            labels=labels,
            principal=principal,
            page_size=page_size,
        )
        async for page in self._pages("ListPending", request):
            for pending in page.pending:
                yield pending

    async def accept(self, run_id: str, tree: str) -> Change:
        """Merges an ended run's change, whose `tree` you looked at. The `state` returned is merged, or in conflict."""
        response: pb.AcceptResponse = await self._call("Accept", build(pb.AcceptRequest, run_id=run_id, tree=tree))
        return response.change

    async def revert(self, run_id: str) -> Change:
        """Takes a run's merged change out of the folder again, and keeps the edits that were made there since.

        The `state` returned is reverted, or still merged, with `conflicts`. A change that was never merged raises
        `FailedPrecondition` with the reason `NOT_REVERTIBLE`.
        """
        response: pb.RevertResponse = await self._call("Revert", build(pb.RevertRequest, run_id=run_id))
        return response.change

    async def set_policy(self, thread_id: str, policy: Policy | None) -> int:
        """Replaces the thread's own layer of policy, or removes it. Returns the `seq` of the `policy_set` event."""
        request = build(pb.SetPolicyRequest, thread_id=thread_id, policy=layer(policy))
        response: pb.SetPolicyResponse = await self._call("SetPolicy", request)
        return response.seq

    async def get_change(self, thread_id: str, *, at_seq: int = 0, after_seq: int = 0) -> bytes:
        """An ended thread's change, or with `at_seq` any thread's up to that event, as a patch for `git apply`.

        `after_seq`, with `at_seq`, leaves out what the thread had changed by that earlier event.
        """
        request = build(pb.GetChangeRequest, thread_id=thread_id, at_seq=at_seq, after_seq=after_seq)
        return b"".join(piece.patch for piece in await self._collect("GetChange", request))

    async def get_run(self, run_id: str, *, max_threads: int | None = None) -> pb.GetRunResponse:
        """A run and its threads, the root first: all, or `max_threads`. A `watch` after `last_seq` misses nothing."""
        request = build(pb.GetRunRequest, run_id=run_id)
        view: pb.GetRunResponse = await self._join("GetRun", request, "threads", _limit("max_threads", max_threads))
        return view

    async def list_runs(self, *, page_size: int = 0, **filters: Unpack[RunFilters]) -> AsyncIterator[pb.Run]:
        """The runs that match every filter, newest first. Pages are fetched as they are needed.

        `profile` is the root's. A datetime needs a time zone, and a run that was spawned at just that time is left out.
        To bound by another run, give its `spawn_time` as it is, since a datetime holds only microseconds.
        A `principal` other than the caller takes `see_all` or `control_all`.
        """
        request = build(pb.ListRunsRequest, page_size=page_size, **to_fields(filters))
        async for page in self._pages("ListRuns", request):
            for run in page.runs:
                yield run

    async def watch_runs(self, **filters: Unpack[RunFilters]) -> AsyncRunChanges:
        """Gives a run each time that one is spawned, starts, begins or ceases to wait for a person, or ends.

        It returns once no later change can be missed, so call `list_runs` next for the past. If reading raises, do both
        again. The filters are those of `list_runs`, and a run must match them as it is after the change.
        """
        request = build(pb.WatchRunsRequest, **to_fields(filters))
        return await self._patiently("WatchRuns", lambda: AsyncRunChanges.open(self._transport, request))

    async def list_conversations(self, *, page_size: int = 0) -> AsyncIterator[Conversation]:
        """Conversations, the one with the newest message first. Pages are fetched as they are needed."""
        async for page in self._pages("ListConversations", build(pb.ListConversationsRequest, page_size=page_size)):
            for conversation in page.conversations:
                yield conversation

    async def delete_run(self, run_id: str) -> None:
        """Deletes an ended or parked run, with its log, values and prompts."""
        await self._delete("DeleteRun", build(pb.DeleteRunRequest, run_id=run_id))

    async def get_value(self, run_id: str, key: str) -> Any:
        """The value under a blackboard key, or a `Reference`'s: text, a JSON value, a `Table` or a `Media`."""
        return await self.read(Value(reference=build(Reference, run_id=run_id, key=key)))

    async def get_table(self, run_id: str, key: str, *, max_rows: int | None = None) -> pb.GetTableResponse:
        """A stored table's columns and rows, as the server reads them from its file: all rows, or `max_rows`.

        `key` is as for `get_value`. Any other kind of value raises `FailedPrecondition` with the reason `NOT_A_TABLE`.
        """
        request = build(pb.GetTableRequest, run_id=run_id, key=key)
        table: pb.GetTableResponse = await self._join("GetTable", request, "rows", _limit("max_rows", max_rows))
        return table

    async def get_prompt(self, run_id: str, seq: int) -> dict[str, Any]:
        """The request of the `llm_call` event with this `seq`, in the shape of Chat Completions whatever the API."""
        pieces = await self._collect("GetPrompt", build(pb.GetPromptRequest, run_id=run_id, call=seq))
        prompt: dict[str, Any] = json.loads("".join(piece.json for piece in pieces))
        return prompt

    async def read(self, value: Value) -> Any:
        """A `Value` of an event as a native one. It is fetched if the event holds only a reference."""
        return from_pieces(await self._fetch(value))

    async def list_profiles(self) -> pb.ListProfilesResponse:
        """All the profiles that a run can start at, the default `root`, and the caller's `workspaces` and `models`."""
        listing: pb.ListProfilesResponse = await self._join("ListProfiles", pb.ListProfilesRequest(), "profiles")
        return listing

    async def get_usage(
        self,
        *,
        start_time: datetime | Timestamp | None = None,
        end_time: datetime | Timestamp | None = None,
        group_by: Sequence[str] = (),
        principal: str = "",
        labels: Labels | None = None,
        page_size: int = 0,
    ) -> GetUsageResponse:
        """What runs have used, as a `total` and in `rows`, and what is left of the `quotas`. All pages are joined.

        `group_by` has any of `principal`, `profile`, `model`, `hour`, `day`, `month` and `label.<key>`. Usage must be
        kept by each label. A datetime needs a time zone, and the range is widened to whole hours.
        """
        request = build(
            GetUsageRequest,
            start_time=timestamp("start_time", start_time),
            end_time=timestamp("end_time", end_time),
            group_by=listed("group_by", group_by),
            principal=principal,
            labels=labels,
            page_size=page_size,
        )
        pages: list[GetUsageResponse] = [page async for page in self._pages("GetUsage", request)]
        usage, *rest = pages
        for page in rest:
            usage.rows.extend(page.rows)
            usage.quotas.extend(page.quotas)
        usage.next_page_token = ""
        return usage

    async def get_caller(self) -> GetCallerResponse:
        """Whom the token stands for, and its rights and scopes."""
        response: GetCallerResponse = await self._call("GetCaller", GetCallerRequest())
        return response

    async def _start(
        self,
        method: str,
        request: pb.SpawnRequest | pb.ForkRequest | pb.RerunRequest,
        traceparent: str,
        adapter: TypeAdapter[Any] | None,
        on_question: OnQuestion | None,
        on_approval: OnApproval | None,
        on_command_output: OnCommandOutput | None,
    ) -> AsyncThread[Any]:
        """Sends a request that starts a thread, and waits for that thread's first event."""
        request.request_id = request.request_id or str(uuid.uuid4())
        deltas = request.deltas
        # On the wire, the one flag brings commands' output too.
        request.deltas = deltas or on_command_output is not None
        if traceparent and not isinstance(traceparent, str):
            raise mistaken("traceparent", "text", traceparent)
        trace = {"traceparent": traceparent} if traceparent else tracing.current()
        thread_id = ""
        feed = Feed(
            self._transport,
            self._patience,
            lambda _: self._transport.start(method, request, tuple(trace.items())),
            lambda event: _ends(thread_id, event),
            deltas=deltas,
            on_command_output=on_command_output,
        )
        spawned = await _first_event(feed)
        thread_id = spawned.thread_id
        # A Watch spares sending the inputs again, but its stream cannot cancel on disconnect.
        if not request.cancel_on_disconnect:
            feed.resume_with(self._watcher(thread_id))
        attendant = Attendant(self, thread_id, on_question, on_approval, feed.interrupt)
        attendant.start()
        return AsyncThread(self, thread_id, feed, spawned, attendant=attendant, adapter=adapter)

    async def _cancel(self, thread_id: str, reason: str, timeout: float | None) -> Event:
        request = build(pb.CancelRequest, thread_id=thread_id, reason=reason)
        feed = self._repeating("Cancel", request, lambda event: _ends(thread_id, event))
        try:
            return await feed.finish(Deadline(timeout))
        finally:
            feed.disconnect()

    async def _delete(self, method: str, request: Message) -> None:
        was_cut_off = False

        async def delete() -> None:
            nonlocal was_cut_off
            try:
                await self._transport.call(method, request)
            except Unavailable:
                was_cut_off = True
                raise
            except NotFound:
                # An earlier try may have deleted it, and lost its answer.
                if not was_cut_off:
                    raise

        await self._patiently(method, delete)

    async def _fetch(self, value: Value) -> list[Value]:
        """Its pieces."""
        if not value.HasField("reference"):
            return [value]
        request = build(pb.GetValueRequest, run_id=value.reference.run_id, key=value.reference.key)
        return [response.piece for response in await self._collect("GetValue", request)]

    async def _read_text(self, value: Value) -> str:
        return text_of(await self._fetch(value))

    def _repeating(self, method: str, request: Message, is_last: Callable[[Event], bool]) -> Feed:
        return Feed(
            self._transport, self._patience, lambda _: self._transport.start(method, request), is_last, method=method
        )

    def _watcher(self, thread_id: str) -> Callable[[Feed], Stream]:
        return lambda feed: self._transport.start(
            "Watch",
            build(
                pb.WatchRequest,
                thread_id=thread_id,
                after_seq=feed.cursor,
                deltas=feed.is_live,
                no_follow=not feed.follow,
            ),
            resumable=not feed.is_live,
        )

    async def _call(self, method: str, request: Message) -> Any:
        return await self._patiently(method, lambda: self._transport.call(method, request))

    async def _pages(self, method: str, request: Any) -> AsyncIterator[Any]:
        while True:
            page = await self._call(method, request)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def _join(self, method: str, request: Any, field: str, limit: int = sys.maxsize) -> Any:
        """The first page, with the later ones' `field` added, up to `limit` items. It has a token if more are left."""
        request.page_size = min(limit, _LARGEST_PAGE)
        joined = await self._call(method, request)
        items = getattr(joined, field)
        while joined.next_page_token and len(items) < limit:
            request.page_size = min(limit - len(items), _LARGEST_PAGE)
            request.page_token = joined.next_page_token
            page = await self._call(method, request)
            items.extend(getattr(page, field))
            joined.next_page_token = page.next_page_token
        return joined

    async def _collect(self, method: str, request: Message) -> list[Any]:
        async def whole() -> list[Any]:
            stream, pieces = self._transport.start(method, request), []
            while (piece := await self._transport.read(stream)) is not None:
                pieces.append(piece)
            return pieces

        return await self._patiently(method, whole)

    async def _patiently(self, method: str, attempt: Callable[[], Awaitable[T]]) -> T:
        patience = Patience(self._transport, self._patience, method)
        while True:
            try:
                return await attempt()
            except TenterError as error:
                await patience.wait(error)


def _adapter(output_type: Any) -> TypeAdapter[Any] | None:
    """A thread passes its own adapter on to its forks and reruns."""
    return output_type if isinstance(output_type, TypeAdapter | None) else TypeAdapter(output_type)


def _limit(name: str, limit: int | None) -> int:
    if limit is None:
        return sys.maxsize
    if not isinstance(limit, SupportsIndex):
        raise mistaken(name, "a whole number", limit)
    # The server would take a page size of 0 for its default.
    if limit < 1:
        raise ValueError(f"`{name}` must be 1 or more, or None for all")
    return int(limit)


def _ends(thread_id: str, event: Event) -> bool:
    # Ids are in hex, which the server writes in lower case.
    return event.HasField("ended") and event.thread_id == str(thread_id).lower()


async def _first_event(feed: Feed) -> Event:
    while not isinstance(update := await feed.next(), Event):
        pass
    return update

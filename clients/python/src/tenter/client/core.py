"""`AsyncClient`: its connection, and the calls that start or follow a thread. It inherits the other calls."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

from pydantic import TypeAdapter
from typing_extensions import Self, Unpack

from tenter import tracing
from tenter.client.callbacks import OnApproval, OnCommandOutput, OnQuestion
from tenter.client.commands import Commands
from tenter.client.conversation import AsyncConversation
from tenter.client.feed import Feed, is_end_of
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
)
from tenter.client.responder import Responder
from tenter.client.streams import Stream
from tenter.client.thread import AsyncThread
from tenter.client.transport import AsyncioTransport, Transport
from tenter.client.values import to_inputs
from tenter.connection import Connection, Credentials
from tenter.fields import build, listed, mistaken
from tenter.turns import Turn, to_messages
from tenter.v1 import agent_service_pb2 as pb
from tenter.v1.acceptance_pb2 import Check, Risk
from tenter.v1.conversation_pb2 import WhenBusy
from tenter.v1.event_pb2 import Event
from tenter.v1.tenants_pb2 import Priority
from tenter.v1.types_pb2 import Assignment, Budget

T = TypeVar("T")

DEFAULT_PATIENCE_S = 60.0


class AsyncClient(Commands):
    """A connection to `server`, by default `$TENTER_SERVER` or `http://127.0.0.1:50051`. `https://` means TLS.

    While the server is unavailable a call is tried for up to `patience` seconds, and then raises `Unavailable`. A
    call that finds no room to wake a sleeping run waits as long. If `token` is a function, a call or a stream whose
    token has expired goes on with a new one. Any other refusal raises its `TenterError` at once.
    """

    _open_transport: Callable[[Connection], Transport] = AsyncioTransport

    def __init__(
        self, server: str | None = None, *, patience: float = DEFAULT_PATIENCE_S, **credentials: Unpack[Credentials]
    ) -> None:
        super().__init__(self._open_transport(Connection.to(server, **credentials)), patience)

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
            lambda event: is_end_of(thread_id, event),
            cursor=after_seq,
            follow=follow,
            deltas=deltas,
            on_command_output=on_command_output,
        )
        responder = Responder(self, thread_id, on_question, on_approval, feed.interrupt)
        return AsyncThread(self, thread_id, feed, responder=responder)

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
            lambda event: is_end_of(thread_id, event),
            deltas=deltas,
            on_command_output=on_command_output,
        )
        spawned = await _first_event(feed)
        thread_id = spawned.thread_id
        # A Watch spares sending the inputs again, but its stream cannot cancel on disconnect.
        if not request.cancel_on_disconnect:
            feed.resume_with(self._watcher(thread_id))
        responder = Responder(self, thread_id, on_question, on_approval, feed.interrupt)
        responder.start()
        return AsyncThread(self, thread_id, feed, spawned, responder=responder, adapter=adapter)

    def _watcher(self, thread_id: str) -> Callable[[Feed], Stream]:
        """Opens a Watch from wherever a feed has got to."""
        return lambda feed: self._transport.start(
            "Watch",
            build(
                pb.WatchRequest,
                thread_id=thread_id,
                after_seq=feed.cursor,
                deltas=feed.wants_live_output,
                no_follow=not feed.follow,
            ),
            resumable=not feed.wants_live_output,
        )


def _adapter(output_type: Any) -> TypeAdapter[Any] | None:
    """A thread passes its own adapter on to its forks and reruns."""
    return output_type if isinstance(output_type, TypeAdapter | None) else TypeAdapter(output_type)


async def _first_event(feed: Feed) -> Event:
    while not isinstance(update := await feed.next(), Event):
        pass
    return update

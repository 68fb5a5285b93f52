"""The calls that act on a run or a conversation that exists."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.message import Message
from pydantic import BaseModel

from tenter.client.deadline import Deadline
from tenter.client.feed import Feed, is_end_of
from tenter.client.options import (
    Policy,
    json_text,
    layer,
)
from tenter.client.queries import Queries
from tenter.client.result import Result
from tenter.fields import build
from tenter.v1 import agent_service_pb2 as pb
from tenter.v1.acceptance_pb2 import Change
from tenter.v1.event_pb2 import Event, QuestionSettled
from tenter.v1.policy_pb2 import DECISION_ALLOW, DECISION_DENY, ApprovalSettled


class Commands(Queries):
    """The part of `AsyncClient` that steers, settles, merges and deletes."""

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
        feed = self._command_feed(
            "Steer", request, lambda event: event.HasField("steer_settled" if wait else "steered")
        )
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

    async def answer(self, question_id: str, text: str) -> QuestionSettled:
        """Answers a `question_asked` event. `text` is the result of the model's `ask_user`."""
        response: pb.AnswerResponse = await self._call(
            "Answer", build(pb.AnswerRequest, question_id=question_id, text=text)
        )
        return response.settled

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

    async def delete_run(self, run_id: str) -> None:
        """Deletes an ended or parked run, with its log, values and prompts."""
        await self._delete("DeleteRun", build(pb.DeleteRunRequest, run_id=run_id))

    async def delete_conversation(self, conversation_id: str, *, principal: str = "") -> None:
        """Deletes every run of a conversation. All must have ended. `principal` defaults to the caller."""
        request = build(pb.DeleteConversationRequest, conversation_id=conversation_id, principal=principal)
        await self._delete("DeleteConversation", request)

    async def _cancel(self, thread_id: str, reason: str, timeout: float | None) -> Event:
        request = build(pb.CancelRequest, thread_id=thread_id, reason=reason)
        feed = self._command_feed("Cancel", request, lambda event: is_end_of(thread_id, event))
        try:
            return await feed.finish(Deadline(timeout))
        finally:
            feed.disconnect()

    def _command_feed(self, method: str, request: Message, is_last: Callable[[Event], bool]) -> Feed:
        """The events of a command, which is sent again if its stream breaks."""
        return Feed(
            self._transport, self._patience, lambda _: self._transport.start(method, request), is_last, method=method
        )

"""The calls that only read."""

import json
import sys
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Any, SupportsIndex

from google.protobuf.timestamp_pb2 import Timestamp
from typing_extensions import Unpack

from tenter.client.options import (
    Labels,
    timestamp,
)
from tenter.client.requester import Requester
from tenter.client.run_changes import AsyncRunChanges
from tenter.client.run_filters import RunFilters, to_fields
from tenter.client.values import from_pieces, text_of
from tenter.fields import build, listed, mistaken
from tenter.v1 import agent_service_pb2 as pb
from tenter.v1.conversation_pb2 import Conversation, ConversationMessage
from tenter.v1.tenants_pb2 import GetCallerRequest, GetCallerResponse, GetUsageRequest, GetUsageResponse
from tenter.v1.types_pb2 import Reference, Value


class Queries(Requester):
    """The part of `AsyncClient` that changes nothing on the server."""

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

    async def list_conversations(self, *, page_size: int = 0) -> AsyncIterator[Conversation]:
        """Conversations, the one with the newest message first. Pages are fetched as they are needed."""
        async for page in self._pages("ListConversations", build(pb.ListConversationsRequest, page_size=page_size)):
            for conversation in page.conversations:
                yield conversation

    async def get_conversation(self, conversation_id: str, *, principal: str = "") -> Conversation:
        """A conversation in brief: its last run, and whether it is busy. `principal` defaults to the caller."""
        request = build(pb.GetConversationRequest, conversation_id=conversation_id, page_size=1, principal=principal)
        response: pb.GetConversationResponse = await self._call("GetConversation", request)
        return response.conversation

    async def list_messages(
        self, conversation_id: str, *, newest_first: bool = False, page_size: int = 0, principal: str = ""
    ) -> AsyncIterator[ConversationMessage]:
        """The messages and answers of a conversation's current branch. Pages are fetched as they are needed."""
        request = build(
            pb.GetConversationRequest,
            conversation_id=conversation_id,
            newest_first=newest_first,
            page_size=page_size,
            principal=principal,
        )
        async for page in self._pages("GetConversation", request):
            for message in page.messages:
                yield message

    async def get_change(self, thread_id: str, *, at_seq: int = 0, after_seq: int = 0) -> bytes:
        """An ended thread's change, or with `at_seq` any thread's up to that event, as a patch for `git apply`.

        `after_seq`, with `at_seq`, leaves out what the thread had changed by that earlier event.
        """
        request = build(pb.GetChangeRequest, thread_id=thread_id, at_seq=at_seq, after_seq=after_seq)
        return b"".join(piece.patch for piece in await self._collect("GetChange", request))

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

    async def _fetch(self, value: Value) -> list[Value]:
        """Its pieces."""
        if not value.HasField("reference"):
            return [value]
        request = build(pb.GetValueRequest, run_id=value.reference.run_id, key=value.reference.key)
        return [response.piece for response in await self._collect("GetValue", request)]

    async def _read_text(self, value: Value) -> str:
        return text_of(await self._fetch(value))


def _limit(name: str, limit: int | None) -> int:
    if limit is None:
        return sys.maxsize
    if not isinstance(limit, SupportsIndex):
        raise mistaken(name, "a whole number", limit)
    # The server would take a page size of 0 for its default.
    if limit < 1:
        raise ValueError(f"`{name}` must be 1 or more, or None for all")
    return int(limit)

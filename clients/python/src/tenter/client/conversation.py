"""A conversation as its caller holds it."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from typing_extensions import Unpack

from tenter.client.options import ConversationOptions, SendOptions
from tenter.client.reply import AsyncReply
from tenter.client.thread import AsyncThread
from tenter.fields import mapped
from tenter.v1.conversation_pb2 import ConversationMessage

if TYPE_CHECKING:
    from tenter.client.core import AsyncClient

T = TypeVar("T")


class AsyncConversation:
    """A chain of runs, one for each message. The server keeps it, so this holds only its id and your defaults."""

    def __init__(self, client: "AsyncClient", conversation_id: str, defaults: ConversationOptions) -> None:
        if not conversation_id:
            raise ValueError("a conversation needs an id")
        _refuse_unknown(defaults, ConversationOptions)
        self.id = conversation_id
        self._client = client
        self._defaults = defaults
        self._sending = asyncio.Lock()

    def __repr__(self) -> str:
        return f"AsyncConversation({self.id!r})"

    @overload
    def send(self, text: str, *, output_type: None = None, **options: Unpack[SendOptions]) -> AsyncReply[Any]: ...
    @overload
    def send(self, text: str, *, output_type: type[T], **options: Unpack[SendOptions]) -> AsyncReply[T | None]: ...
    def send(self, text: str, *, output_type: Any = None, **options: Unpack[SendOptions]) -> AsyncReply[Any]:
        """Sends a message, in the order of the calls. A refusal is raised where the reply is first read or awaited.

        The options are those of `spawn`. They replace the defaults, but `variables` and `labels` add to theirs.
        """
        settings = self._settings(output_type, options)

        async def in_turn() -> AsyncThread[Any]:
            async with self._sending:
                thread: AsyncThread[Any] = await self._client.spawn(text, **settings)
                return thread

        return AsyncReply(asyncio.get_running_loop().create_task(in_turn()))

    def messages(
        self, *, newest_first: bool = False, page_size: int = 0, principal: str = ""
    ) -> AsyncIterator[ConversationMessage]:
        """As the client's `list_messages`."""
        return self._client.list_messages(self.id, newest_first=newest_first, page_size=page_size, principal=principal)

    async def delete(self, *, principal: str = "") -> None:
        """As the client's `delete_conversation`. A later message begins it anew."""
        await self._client.delete_conversation(self.id, principal=principal)

    def _settings(self, output_type: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a message's `spawn`."""
        _refuse_unknown(options, SendOptions)
        defaults: dict[str, Any] = dict(self._defaults)
        if output_type is not None:
            defaults.pop("output_schema", None)
        merged = {
            key: mapped(key, defaults.get(key)) | mapped(key, options.get(key)) for key in ("variables", "labels")
        }
        return {**defaults, **options, **merged, "output_type": output_type, "conversation_id": self.id, "deltas": True}


def _refuse_unknown(given: Mapping[str, object], known: type) -> None:
    if unknown := given.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")

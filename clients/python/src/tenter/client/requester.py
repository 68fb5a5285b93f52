"""The ways to make a call: once, by pages, or in pieces. Each is repeated while the server is away."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from google.protobuf.message import Message

from tenter.client.patience import Patience
from tenter.client.transport import Transport
from tenter.errors import NotFound, TenterError, Unavailable

T = TypeVar("T")

_LARGEST_PAGE = 1000


class Requester:
    """The base of the client. A `method` is the name of an RPC."""

    def __init__(self, transport: Transport, patience: float) -> None:
        self._transport = transport
        self._patience = patience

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
        """All responses of one attempt, so that pieces of two are never mixed."""

        async def whole() -> list[Any]:
            stream, pieces = self._transport.start(method, request), []
            while (piece := await self._transport.read(stream)) is not None:
                pieces.append(piece)
            return pieces

        return await self._patiently(method, whole)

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

    async def _patiently(self, method: str, attempt: Callable[[], Awaitable[T]]) -> T:
        patience = Patience(self._transport, self._patience, method)
        while True:
            try:
                return await attempt()
            except TenterError as error:
                await patience.wait(error)

"""Lets a test that is written for `Client` drive an `AsyncClient` too."""

import inspect

from tenter import AsyncConversation, AsyncReply, AsyncRunChanges, AsyncThread


class Driven:
    def __init__(self, target, loop):
        self._target = target
        self._loop = loop

    def __getattr__(self, name):
        member = getattr(self._target, name)

        async def call(*args, **kwargs):
            return member(*args, **kwargs)

        if not callable(member):
            return member
        return lambda *args, **kwargs: self._settle(self._loop.run_until_complete(call(*args, **kwargs)))

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self._settle(anext(self._target))
        except StopAsyncIteration:
            raise StopIteration from None

    def __enter__(self):
        return self._settle(self._target.__aenter__()) and self

    def __exit__(self, *error):
        self._settle(self._target.__aexit__(*error))

    def _settle(self, value):
        if isinstance(value, AsyncReply):
            self._loop.run_until_complete(value.run_id())  # As the blocking `send` waits for the log.
        elif inspect.isawaitable(value):
            value = self._loop.run_until_complete(value)
        held = isinstance(value, AsyncThread | AsyncConversation | AsyncReply | AsyncRunChanges)
        return Driven(value, self._loop) if held or inspect.isasyncgen(value) else value

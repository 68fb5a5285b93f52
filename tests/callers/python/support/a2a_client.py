"""Short ways to use the A2A SDK's client."""

import contextlib

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_message_text
from a2a.server.tasks.task_manager import append_artifact_to_task
from a2a.types import Message, Part, Role, SendMessageRequest, Task

from .tenter import unique


@pytest.fixture
async def agent(tenter):
    """Makes a client from the card of the named agent, or else from the one at the server's root."""
    async with contextlib.AsyncExitStack() as stack:

        async def connect(name="", *, headers=None, interceptors=None, **config):
            http = await stack.enter_async_context(httpx.AsyncClient(headers=headers, timeout=None, trust_env=False))
            url = f"{tenter.url}/a2a/{name}" if name else tenter.url
            return await create_client(url, ClientConfig(httpx_client=http, **config), interceptors)

        yield connect


def message(text="Hello", *parts, **fields):
    fields = {"message_id": unique(), "role": Role.ROLE_USER, **fields}
    return SendMessageRequest(message=Message(parts=[Part(text=text), *parts], **fields))


class Follower:
    """Puts a task together from a stream."""

    def __init__(self, stream):
        self.stream = stream
        self.task = Task()
        self.statuses = []
        self.chunks = []

    async def until(self, is_there=lambda task: False):
        """Reads until the task is as wanted, or else to the end of the stream."""
        async for response in self.stream:
            self._take(response)
            if is_there(self.task):
                break
        return self.task

    def _take(self, response):
        kind = response.WhichOneof("payload")
        update = getattr(response, kind)
        if kind == "task":
            assert not self.task.id, "only the first response is a task"
            self.task.CopyFrom(update)
            return
        assert (update.task_id, update.context_id) == (self.task.id, self.task.context_id)
        if kind == "artifact_update":
            self.chunks.append(update)
            append_artifact_to_task(self.task, update)
        else:
            self.statuses.append(update.status)
            self.task.status.CopyFrom(update.status)


async def send(client, *parts, **fields):
    return await Follower(client.send_message(message(*parts, **fields))).until()


def output(task):
    return "".join(get_artifact_text(artifact, "") for artifact in task.artifacts)


def said(task):
    return get_message_text(task.status.message)

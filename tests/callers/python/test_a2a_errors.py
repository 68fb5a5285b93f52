import pytest
from a2a.helpers import new_data_part, new_raw_part, new_url_part
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTaskPushNotificationConfigsRequest,
    ListTasksRequest,
    Role,
    SubscribeToTaskRequest,
)
from a2a.utils import errors
from support.a2a_client import Follower, send
from support.tenter import unique

CALLS = {
    "get": lambda client, task_id: client.get_task(GetTaskRequest(id=task_id)),
    "cancel": lambda client, task_id: client.cancel_task(CancelTaskRequest(id=task_id)),
    "subscribe": lambda client, task_id: Follower(client.subscribe(SubscribeToTaskRequest(id=task_id))).until(),
    "send": lambda client, task_id: send(client, task_id=task_id),
}


@pytest.mark.parametrize("task_id", ["0" * 32, "no-such-task"])
@pytest.mark.parametrize("call", CALLS)
async def test_an_unknown_task_is_not_found(agent, call, task_id):
    with pytest.raises(errors.TaskNotFoundError):
        await CALLS[call](await agent("writer"), task_id)


@pytest.mark.parametrize("call", CALLS)
async def test_the_task_of_another_agent_is_not_found(agent, call):
    task = await send(await agent("clerk"))
    with pytest.raises(errors.TaskNotFoundError):
        await CALLS[call](await agent("writer"), task.id)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("cancel", errors.TaskNotCancelableError),
        ("subscribe", errors.UnsupportedOperationError),
        ("send", errors.UnsupportedOperationError),
    ],
)
async def test_an_ended_task_can_only_be_read(agent, call, error):
    client = await agent("writer")
    task = await send(client)
    with pytest.raises(error):
        await CALLS[call](client, task.id)


async def test_a_file_by_url_is_not_supported(tenter, agent):
    with pytest.raises(errors.ContentTypeNotSupportedError):
        await send(await agent("writer"), "Read this.", new_url_part(f"{tenter.url}/report.txt"))


async def test_audio_is_not_supported(agent):
    with pytest.raises(errors.ContentTypeNotSupportedError):
        await send(await agent("writer"), "Listen.", new_raw_part(b"ID3", "audio/mpeg", "song.mp3"))


async def test_an_answer_with_data_is_not_supported(agent):
    client = await agent("clerk")
    task = await send(client)
    with pytest.raises(errors.ContentTypeNotSupportedError):
        await send(client, "Card", new_data_part({"card": 1}), task_id=task.id)


@pytest.mark.parametrize("fields", [{"message_id": ""}, {"role": Role.ROLE_AGENT}, {"text": " "}], ids=str)
async def test_a_malformed_message_has_invalid_params(agent, fields):
    with pytest.raises(errors.InvalidParamsError):
        await send(await agent("writer"), **fields)


async def test_a_task_with_another_context_has_invalid_params(agent):
    client = await agent("clerk")
    task = await send(client)
    with pytest.raises(errors.InvalidParamsError):
        await send(client, "Card", task_id=task.id, context_id=unique())


@pytest.mark.parametrize("page", [{"page_size": 101}, {"page_token": "nonsense"}], ids=["size", "token"])
async def test_a_bad_page_has_invalid_params(agent, page):
    with pytest.raises(errors.InvalidParamsError):
        await (await agent("writer")).list_tasks(ListTasksRequest(**page))


async def test_push_notifications_are_not_supported(agent):
    client = await agent("clerk")
    request = ListTaskPushNotificationConfigsRequest(task_id=(await send(client)).id)
    with pytest.raises(errors.PushNotificationNotSupportedError):
        await client.list_task_push_notification_configs(request)


async def test_another_version_is_not_supported(agent):
    with pytest.raises(errors.VersionNotSupportedError):
        await send(await agent("writer", headers={"A2A-Version": "0.3"}))

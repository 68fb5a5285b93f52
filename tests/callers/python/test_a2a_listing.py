from a2a.types import CancelTaskRequest, ListTasksRequest, TaskState
from support.a2a_client import output, send
from support.tenter import SENTENCE, unique


async def listed(client, **filters):
    return [task.id for task in (await client.list_tasks(ListTasksRequest(**filters))).tasks]


async def test_pages_hold_each_task_of_a_context_once_newest_first(agent):
    client = await agent("writer")
    context_id = unique()
    ids = [(await send(client, context_id=context_id)).id for _ in range(3)]
    await send(client)

    first = await client.list_tasks(ListTasksRequest(context_id=context_id, page_size=2))
    last = await client.list_tasks(
        ListTasksRequest(context_id=context_id, page_size=2, page_token=first.next_page_token)
    )

    assert [[task.id for task in page.tasks] for page in [first, last]] == [[ids[2], ids[1]], [ids[0]]]
    assert last.next_page_token == ""


async def test_artifacts_are_listed_only_when_asked_for(agent):
    client = await agent("writer")
    context_id = (await send(client)).context_id
    for wanted, text in [(False, ""), (True, SENTENCE)]:
        (task,) = (await client.list_tasks(ListTasksRequest(context_id=context_id, include_artifacts=wanted))).tasks
        assert output(task) == text


async def test_an_agent_lists_its_own_tasks_by_state(agent):
    client = await agent("clerk")
    waiting, answered = await send(client), await send(client)
    await send(client, "Card", task_id=answered.id)
    await send(await agent("writer"))

    assert await listed(client) == [answered.id, waiting.id]
    assert await listed(client, status=TaskState.TASK_STATE_INPUT_REQUIRED) == [waiting.id]
    assert await listed(client, status=TaskState.TASK_STATE_COMPLETED) == [answered.id]
    assert await listed(client, status=TaskState.TASK_STATE_WORKING) == []


async def test_a_time_leaves_out_the_tasks_that_ended_before_it(agent):
    client = await agent("judge")
    _, second, third = [await send(client) for _ in range(3)]
    assert await listed(client, status_timestamp_after=second.status.timestamp) == [third.id, second.id]


async def test_a_page_begins_with_the_task_that_changed_last(agent):
    client = await agent("guarded", streaming=False)
    older, newer = await send(client), await send(client)
    await client.cancel_task(CancelTaskRequest(id=older.id))
    assert await listed(client) == [older.id, newer.id]

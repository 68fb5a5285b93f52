import pytest
from a2a.helpers import get_data_parts, get_message_text
from a2a.types import CancelTaskRequest, GetTaskRequest, SubscribeToTaskRequest, TaskState
from support.a2a_client import Follower, message, output, said, send
from support.tenter import SENTENCE, VERDICT, new_trace, unique

both_ways = pytest.mark.parametrize("streaming", [True, False], ids=["streaming", "blocking"])


@both_ways
async def test_the_artifact_is_the_answer(agent, streaming):
    task = await send(await agent("writer", streaming=streaming))
    assert task.status.state == TaskState.TASK_STATE_COMPLETED
    assert output(task) == SENTENCE


@both_ways
async def test_the_artifact_has_neither_earlier_turns_nor_the_text_of_children(agent, streaming):
    assert output(await send(await agent("lead", streaming=streaming))) == "It is serious: customers could not pay."


@both_ways
async def test_an_output_with_a_schema_is_one_data_part(agent, streaming):
    (artifact,) = (await send(await agent("judge", streaming=streaming))).artifacts
    assert len(artifact.parts) == 1
    assert get_data_parts(artifact.parts) == [VERDICT]


@both_ways
async def test_a_failed_run_is_a_failed_task_that_says_why(agent, streaming):
    task = await send(await agent("broken", streaming=streaming))
    assert task.status.state == TaskState.TASK_STATE_FAILED
    assert "The model refuses." in said(task)
    assert not task.artifacts


async def test_a_stream_tells_of_the_work_of_children(tenter, agent):
    follower = Follower((await agent("guarded")).send_message(message("Rate it.")))
    for _ in range(2):
        task = await follower.until(lambda task: task.status.state == TaskState.TASK_STATE_AUTH_REQUIRED)
        tenter.allow(*tenter.approvals(task.id))
    await follower.until()
    assert "guarded/judge has ended: ok" in [get_message_text(status.message) for status in follower.statuses]


async def test_a_caller_that_does_not_wait_gets_the_answer_from_get_task(tenter, agent):
    client = await agent("writer", streaming=False, polling=True)
    task = await send(client)
    await tenter.outcome(task.id)
    task = await client.get_task(GetTaskRequest(id=task.id))
    assert (task.status.state, output(task)) == (TaskState.TASK_STATE_COMPLETED, SENTENCE)


async def test_a_caller_that_does_not_wait_gets_a_task_that_is_at_work(agent):
    client = await agent("sleeper", streaming=False, polling=True)
    task = await send(client)
    assert task.status.state == TaskState.TASK_STATE_WORKING
    assert (await client.get_task(GetTaskRequest(id=task.id))).status.state == TaskState.TASK_STATE_WORKING


@both_ways
async def test_a_repeated_message_gets_the_same_task(agent, streaming):
    client = await agent("writer", streaming=streaming)
    message_id = unique()
    first, second = [await send(client, message_id=message_id) for _ in range(2)]
    assert (second.id, second.status.state, output(second)) == (first.id, TaskState.TASK_STATE_COMPLETED, SENTENCE)


async def test_the_model_sees_the_earlier_turns_of_its_context_and_of_no_other(tenter, agent):
    client = await agent("writer")
    first = await send(client, "My name is Ada.")
    second = await send(client, "Who am I?", context_id=first.context_id)
    stranger = await send(client, "Who am I?")
    assert second.id != first.id
    assert second.context_id == first.context_id
    assert "My name is Ada." in tenter.prompt(second.id)
    assert SENTENCE in tenter.prompt(second.id)
    assert "Ada" not in tenter.prompt(stranger.id)


async def test_a_cancel_ends_the_run_and_its_streams(tenter, agent):
    client = await agent("sleeper")
    sender = Follower(client.send_message(message()))
    task = await sender.until(lambda task: task.id)
    subscriber = Follower(client.subscribe(SubscribeToTaskRequest(id=task.id)))
    await subscriber.until(lambda task: task.id)

    cancelled = await client.cancel_task(CancelTaskRequest(id=task.id))

    assert tenter.run(task.id)["outcome"] == "OUTCOME_CANCELLED"
    for seen in [cancelled, await sender.until(), await subscriber.until()]:
        assert seen.status.state == TaskState.TASK_STATE_CANCELED


@both_ways
async def test_the_callers_span_is_the_parent_of_the_run(tenter, agent, streaming):
    traceparent, ids = new_trace()
    task = await send(await agent("writer", streaming=streaming, headers={"traceparent": traceparent}))
    assert await tenter.parent_of_root_span(task.id) == ids

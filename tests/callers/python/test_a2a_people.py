import pytest
from a2a.types import GetTaskRequest, SubscribeToTaskRequest, TaskState
from support.a2a_client import Follower, message, output, said, send
from support.tenter import unique

both_ways = pytest.mark.parametrize("streaming", [True, False], ids=["streaming", "blocking"])


@both_ways
async def test_a_question_asks_for_input_and_the_next_message_answers_it(tenter, agent, streaming):
    client = await agent("clerk", streaming=streaming)
    asked = await send(client)
    assert asked.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    assert said(asked) == "Refund how?\n- Card\n- Voucher"

    done = await send(client, "By cheque", task_id=asked.id, context_id=asked.context_id)

    assert (done.id, done.status.state) == (asked.id, TaskState.TASK_STATE_COMPLETED)
    assert output(done) == "The refund is made."
    assert "By cheque" in tenter.prompt(done.id)


@both_ways
async def test_a_repeated_answer_does_not_answer_the_next_question(agent, streaming):
    client = await agent("clerk", streaming=streaming)
    task = await send(client, "Ask twice.")
    assert said(task) == "Which order?"
    message_id = unique()
    for _ in range(2):
        task = await send(client, "1002", task_id=task.id, message_id=message_id)
        assert task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
        assert said(task).startswith("Refund how?")


async def test_a_subscriber_follows_a_task_past_its_question(agent):
    client = await agent("clerk")
    task = await send(client)
    subscriber = Follower(client.subscribe(SubscribeToTaskRequest(id=task.id)))
    assert (await subscriber.until(lambda task: task.id)).status.state == TaskState.TASK_STATE_INPUT_REQUIRED
    await send(client, "Card", task_id=task.id)
    assert output(await subscriber.until()) == "The refund is made."


async def test_a_waiting_approval_asks_for_auth_and_no_message_settles_it(tenter, agent):
    client = await agent("guarded", streaming=False)
    task = await send(client)
    (approval_id,) = tenter.approvals(task.id)
    assert task.status.state == TaskState.TASK_STATE_AUTH_REQUIRED
    assert approval_id in said(task)

    for text in ["yes", f"Allow {approval_id}"]:
        await send(client, text, task_id=task.id)

    assert (await client.get_task(GetTaskRequest(id=task.id))).status.state == TaskState.TASK_STATE_AUTH_REQUIRED
    assert tenter.approvals(task.id) == [approval_id]


async def test_a_stream_goes_on_once_a_person_has_approved(tenter, agent):
    follower = Follower((await agent("guarded")).send_message(message()))
    task = await follower.until(lambda task: task.status.state == TaskState.TASK_STATE_AUTH_REQUIRED)
    tenter.allow(*tenter.approvals(task.id))
    task = await follower.until()
    assert (task.status.state, output(task)) == (TaskState.TASK_STATE_COMPLETED, "The call is settled.")

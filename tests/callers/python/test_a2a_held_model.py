import base64

import pytest
from a2a.helpers import new_raw_part
from a2a.types import SubscribeToTaskRequest, TaskState
from support.a2a_client import Follower, message, output, send
from support.held_model import HeldModel
from support.tenter import CONFIG, serving

START = "Le café "


@pytest.fixture(scope="module")
def model():
    with HeldModel() as held:
        yield held
        held.shutdown()


@pytest.fixture(scope="module")
def tenter(tmp_path_factory, model):
    with serving(tmp_path_factory.mktemp("server"), "--llm-url", model.url, "--model", "held") as server:
        yield server


@pytest.fixture
async def sender(agent, model):
    """The stream of a task whose model has said START, and waits."""
    follower = Follower((await agent("writer")).send_message(message()))
    await follower.until(lambda task: task.id)
    model.say(START)
    await follower.until(lambda task: output(task) == START)
    return follower


async def test_text_arrives_as_it_is_written_and_is_sent_once(sender, model):
    model.finish("est chaud.")
    assert output(await sender.until()) == "Le café est chaud."
    assert "".join(part.text for chunk in sender.chunks for part in chunk.artifact.parts) == "Le café est chaud."
    assert [chunk for chunk in sender.chunks if chunk.last_chunk] == sender.chunks[-1:]


async def test_a_subscriber_in_mid_answer_gets_the_text_so_far_and_the_rest(agent, sender, model):
    subscriber = Follower((await agent("writer")).subscribe(SubscribeToTaskRequest(id=sender.task.id)))
    assert (await subscriber.until(lambda task: task.id)).status.state == TaskState.TASK_STATE_WORKING
    model.say("est ")
    assert output(await subscriber.until(lambda task: output(task).endswith("est "))) == "Le café est "
    model.finish("chaud.")
    for follower in [subscriber, sender]:
        task = await follower.until()
        assert (task.status.state, output(task)) == (TaskState.TASK_STATE_COMPLETED, "Le café est chaud.")


async def test_a_message_to_a_task_at_work_steers_it(agent, sender, model):
    steered = await send(await agent("writer", streaming=False, polling=True), "In English.", task_id=sender.task.id)
    assert steered.id == sender.task.id
    model.finish("est chaud.")
    model.finish("The coffee is hot.")
    assert output(await sender.until()) == "The coffee is hot."
    assert "In English." in model.requests[-1]


async def test_a_task_outlives_its_stream(tenter, sender, model):
    await sender.stream.aclose()
    model.finish("est chaud.")
    assert await tenter.outcome(sender.task.id) == "OUTCOME_OK"


async def test_the_model_gets_a_picture_byte_for_byte(agent, model):
    picture = (CONFIG.parents[1] / "mcp/dot.png").read_bytes()
    model.finish("A dot.")
    await send(await agent("writer"), "What is this?", new_raw_part(picture, "image/png", "dot.png"))
    assert f"data:image/png;base64,{base64.b64encode(picture).decode()}" in model.requests[-1]

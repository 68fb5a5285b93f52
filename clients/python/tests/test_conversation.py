"""Conversations: their messages, their options, and the text of a reply."""

import asyncio
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import GIVE_UP_S, calls, events, last_prompt, read_to, write_config
from support.pictures import PNG
from support.proxy import Proxy

import tenter
from tenter.testing import Server
from tenter.v1.types_pb2 import ROLE_ASSISTANT, ROLE_USER

AGENTS = {
    "front": {"kind": "supervisor", "backend": "tools", "sub_agents": ["expert", "clerk"], "handoffs": ["expert"]},
    "expert": {"kind": "llm"},
    "clerk": {"kind": "llm"},
    "chain": {"kind": "supervisor", "backend": "rules", "sub_agents": ["clerk"]},
    "judge": {"kind": "llm", "output_schema": "Verdict"},
    "greeter": {"kind": "llm", "variables": {"customer": None, "plan": "free"}},
}
VERDICT = {"type": "object", "properties": {"serious": {"type": "boolean"}, "tags": {"type": "array", "default": []}}}
SLOW = "Één twee drie vier vijf zes zeven acht negen tien."
LONG = "é" * 700_000
REPLIES = [
    {"path": "front", "when": "look it up", "turn": 1, "text": "One moment."}
    | calls("delegate", agent="clerk", goal="Find it."),
    {"path": "front", "when": "look it up", "text": "It is in aisle 4."},
    {"path": "front", "when": "an expert", **calls("handoff", agent="expert")},
    {"path": "front", "when": "slowly", "text": SLOW, "word_ms": 150},
    {"path": "front", "when": "at length", "text": LONG},
    {"path": "front", "when": "think", "text": "<think> Let me see. </think>\n\nForty two.", "word_ms": 5},
    {"path": "front", "when": "fail", "fail": {"status": 400, "message": "no"}},
    {"path": "front", "when": "stall", "text": "Begun and never done", "word_ms": 600_000},
    {"path": "front/expert", "text": "The expert speaks.", "word_ms": 5},
    {"path": "*/clerk", "text": "A private note.", "word_ms": 5},
    {"path": "judge", "text": '```json\n{"serious": true}\n```'},
    {"path": "*", "text": "Hello there.", "word_ms": 5},
]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    models = {"large": {"name": "large-1"}}
    folder = write_config(tmp_path_factory.mktemp("config"), AGENTS, root="front", llm={"models": models})
    with (folder / "agents/greeter/AGENT.md").open("a") as file:
        file.write("You serve {{customer}} on the {{plan}} plan.\n")
    (folder / "schemas").mkdir()
    (folder / "schemas/Verdict.json").write_text(json.dumps(VERDICT))
    return folder


@pytest.fixture(scope="module")
def server(config):
    with Server(config, replies=REPLIES) as server:
        yield server


@pytest.fixture
def client(server, connect):
    return connect(server.url)


@pytest.fixture
def chat(client):
    return client.conversation(str(uuid.uuid4()))


def texts(messages):
    return [message.text for message in messages]


def test_a_message_sees_those_before_it_and_all_can_be_paged(client, chat):
    first = chat.send("First.").result()
    second = chat.send("Second.").result()
    assert [one["content"] for one in last_prompt(client, second.run_id)["messages"]][2] == "Hello there."
    messages = list(chat.messages(page_size=1))
    assert [(one.role, one.text, one.run_id) for one in messages] == [
        (ROLE_USER, "First.", first.run_id),
        (ROLE_ASSISTANT, "Hello there.", first.run_id),
        (ROLE_USER, "Second.", second.run_id),
        (ROLE_ASSISTANT, "Hello there.", second.run_id),
    ]
    assert list(chat.messages(newest_first=True, page_size=3)) == messages[::-1]
    assert list(client.list_messages(chat.id)) == messages
    brief = client.get_conversation(chat.id)
    assert (brief.last_run_id, brief.busy) == (second.run_id, False)
    assert [run.run_id for run in client.list_runs(conversation_id=chat.id)] == [second.run_id, first.run_id]


def test_conversations_are_listed_and_deleted(client, chat):
    other = client.conversation(str(uuid.uuid4()))
    first = chat.send("First.").result()
    chat.send("Second.").result()
    other.send("Third.").result()
    assert [one.conversation_id for one in client.list_conversations(page_size=1)][:2] == [other.id, chat.id]
    with pytest.raises(tenter.FailedPrecondition, match="RUN_IS_CONTINUED"):
        client.delete_run(first.run_id)
    chat.delete()
    client.delete_conversation(other.id)
    for gone in (chat.delete, lambda: client.get_conversation(other.id), lambda: list(chat.messages())):
        with pytest.raises(tenter.NotFound, match="CONVERSATION_NOT_FOUND"):
            gone()


def test_a_message_can_be_edited_away(client, chat):
    first = chat.send("First.").result()
    chat.send("A mistake.").result()
    edited = chat.send("Second.", after_run_id=first.run_id).result()
    assert "A mistake." not in json.dumps(last_prompt(client, edited.run_id))
    assert texts(chat.messages())[::2] == ["First.", "Second."]


def test_a_message_can_replace_the_first_and_discard_the_change(client, chat):
    chat.send("A mistake.").result()
    edited = chat.send("First.", from_start=True, discard_change=True).result()
    assert texts(chat.messages())[::2] == ["First."]
    assert events(read_to(client.watch(edited.run_id), "spawned"))[0].spawned.discard_change


def test_a_busy_conversation_queues_rejects_or_is_interrupted(client, chat):
    stalled = chat.send("Stall.")
    assert next(stalled) == "Begun "
    with pytest.raises(tenter.FailedPrecondition, match="CONVERSATION_BUSY"):
        chat.send("Now.", when_busy="reject")
    assert chat.send("Now.", when_busy="interrupt").result().ok
    assert (list(stalled), stalled.result().outcome) == ([], "cancelled")

    stalled, queued = chat.send("Stall."), chat.send("Later.")
    assert client.get_conversation(chat.id).busy
    assert stalled.cancel().outcome == "cancelled"
    assert "".join(queued) == "Hello there."


def test_defaults_hold_for_each_message_and_a_send_adds_to_them(client):
    defaults = {"variables": {"customer": "C-1"}, "labels": {"a": "1", "b": "1"}, "model": "large"}
    chat = client.conversation(str(uuid.uuid4()), profile="greeter", **defaults)
    run_id = chat.send("Hi.", variables={"plan": "plus"}, labels={"b": "2"}).run_id()
    prompt = last_prompt(client, run_id)
    assert (prompt["model"], client.get_run(run_id).run.labels) == ("large-1", {"a": "1", "b": "2"})
    assert "You serve C-1 on the plus plan." in prompt["messages"][0]["content"]
    assert "the free plan" in last_prompt(client, chat.send("Hi.").run_id())["messages"][0]["content"]


def test_bad_options_are_refused(client, chat):
    with pytest.raises(ValueError, match="needs an id"):
        client.conversation("")
    with pytest.raises(TypeError, match="after_run_id"):
        client.conversation("c", after_run_id="run")
    with pytest.raises(TypeError, match="conversation_id"):
        chat.send("Hi.", conversation_id="another")
    with pytest.raises(ValueError, match="queue, reject, interrupt"):
        chat.send("Hi.", when_busy="wait")
    with pytest.raises(tenter.InvalidArgument, match="customer"):
        chat.send("Hi.", profile="greeter")


def test_a_photo_goes_with_a_message(client, chat):
    run_id = chat.send("See this.", inputs={"photo": tenter.Media(PNG, "lamp.png")}).result().run_id
    assert "image/png" in json.dumps(last_prompt(client, run_id)["messages"][-1])


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ("Please look it up.", "One moment.\n\nIt is in aisle 4."),
        ("I want an expert.", "The expert speaks."),
        ("Think.", "Forty two."),
        pytest.param("Answer at length.", LONG, id="by reference"),
    ],
)
def test_a_reply_is_the_text_for_the_user_once(chat, message, text):
    reply = chat.send(message)
    assert "".join(reply) == text
    assert reply.result().output == text.rpartition("\n\n")[2]
    assert list(reply) == []


def test_a_root_with_no_tool_loop_gives_its_output_at_the_end(chat):
    reply = chat.send("Go.", profile="chain")
    [text] = reply
    assert json.loads(text) == reply.result().output


def test_json_in_a_profiles_own_schema_is_not_given_again(chat):
    reply = chat.send("Go.", profile="judge")
    assert "".join(reply).count("serious") == 1
    assert reply.result().output == {"serious": True, "tags": []}


def test_a_failed_run_has_no_text_and_is_a_result(chat):
    reply = chat.send("Fail.")
    assert (list(reply), reply.result().error.code) == ([], "http_error")


def test_the_text_is_whole_after_the_result_and_in_a_repeat(chat):
    reply = chat.send("Please look it up.", request_id=chat.id)
    assert reply.result().ok
    assert "".join(reply) == "One moment.\n\nIt is in aisle 4."
    assert list(chat.send("Please look it up.", request_id=chat.id)) == ["One moment.", "\n\nIt is in aisle 4."]


def test_what_a_lost_connection_missed_is_filled_in(server, connect):
    with Proxy(server.address) as proxy:
        reply = connect(proxy.url).conversation(str(uuid.uuid4())).send("Count slowly.")
        begun = next(reply)
        proxy.cut()
        assert begun + "".join(reply) == SLOW


def test_the_text_so_far_that_follows_a_reconnect_is_not_given_twice(connect, config):
    # The model stalls after its first word, so the second connection can have that only as the text so far.
    caught_up = threading.Event()

    def note(number, data):
        if number > 1 and b"Begun " in data:
            caught_up.set()
        return True

    with Server(config, replies=REPLIES) as server, Proxy(server.address, note) as proxy, server.client() as direct:
        reply = connect(proxy.url).conversation("c1").send("Stall.")
        run_id = reply.run_id()
        assert next(reply) == "Begun "
        proxy.cut()
        with ThreadPoolExecutor(1) as pool:
            steered = pool.submit(
                lambda: (caught_up.wait(GIVE_UP_S), direct.steer(run_id, "Greet me.", interrupt=True))
            )
            assert "".join(reply) == "\n\nHello there."
            assert steered.result() == (True, True)


def test_a_call_that_a_crash_makes_again_repeats_no_text(config, connect):
    with Server(config, replies=REPLIES) as server:
        client = connect(server.url)
        reply = client.conversation("c1").send("Count slowly.")
        begun = next(reply)
        server.kill()
        server.start()
        assert begun + "".join(reply) == SLOW


def test_a_steer_that_interrupts_starts_a_new_paragraph(client, chat):
    reply = chat.send("Stall.")
    assert next(reply) == "Begun "
    assert reply.steer("Just greet me.", interrupt=True)
    assert "".join(reply) == "\n\nHello there."


def test_a_plain_spawn_can_join_a_conversation(client, chat):
    thread = client.spawn("Hi.", conversation_id=chat.id, interactive=True)
    assert events(read_to(thread, "spawned"))[0].spawned.interactive
    assert thread.result().run_id == client.get_conversation(chat.id).last_run_id


def test_with_asyncio_messages_keep_their_order_and_a_reply_is_awaited_or_iterated(server):
    async def text_of(reply):
        return "".join([piece async for piece in reply])

    async def scenario():
        async with server.async_client() as client:
            chat = client.conversation(str(uuid.uuid4()))
            replies = [chat.send(f"Number {number}.") for number in range(8)]
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(replies[-1].result(), 0)
            text, result = await asyncio.gather(text_of(replies[-1]), replies[-1])
            assert text == result.output == "Hello there."
            assert [one.text async for one in chat.messages()][::2] == [f"Number {number}." for number in range(8)]
            with pytest.raises(tenter.NotFound, match="PROFILE_NOT_FOUND"):
                await chat.send("Hi.", profile="nobody")

    asyncio.run(scenario())

"""Questions and approvals, by callback and by call."""

import asyncio
import json
import sys
import threading
import uuid

import pytest
from support import GIVE_UP_S, PACKAGE, calls, events, read_to, until, write_config

import tenter
from tenter.testing import Server
from tenter.v1.event_pb2 import TOOL_STATUS_DENIED

AGENTS = {
    "front": {"kind": "supervisor", "backend": "tools", "sub_agents": ["desk"]},
    "desk": {"kind": "llm", "use": ["refund"]},
}
NOTE = "é" * 300_000
REPLIES = [
    {"path": "front", "turn": 1, **calls("delegate", agent="desk", goal="Ask.")},
    {"path": "**/desk", "when": "ask", "turn": 1, **calls("ask_user", question="Which?", options=["Red", "Blue"])},
    {"path": "desk", "when": "small", "turn": 1, **calls("refund", amount=5)},
    {"path": "desk", "when": "long", "turn": 1, **calls("refund", amount=500, note=NOTE)},
    {
        "path": "desk",
        "when": "twice",
        "turn": 1,
        "tool_calls": [{"name": "ask_user", "arguments": {"question": question}} for question in ("One?", "Two?")],
    },
    {"path": "desk", "when": "refund", "turn": 1, **calls("refund", amount=500)},
    {"path": "**", "text": "Done."},
]


def serving(folder, **limits):
    small = {"properties": {"amount": {"type": "integer", "maximum": 100}}, "required": ["amount"]}
    pool = {"tools": ["refund"], "harmless_when": {"refund": small}}
    config = write_config(folder, AGENTS, root="desk", workers={"desk": pool}, limits=limits)
    return Server(config, replies=REPLIES, workers=[[sys.executable, PACKAGE / "tests/support/desk_worker.py"]])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("config")) as server:
        yield server


@pytest.fixture
def client(server, connect):
    return connect(server.url)


@pytest.fixture
def other(server):
    """Someone else, who can be called from a callback."""
    with server.client() as client:
        yield client


@pytest.fixture(params=["def", "async def"])
def callback(request):
    def as_async(function):
        async def wrapped(request):
            await asyncio.sleep(0)
            return function(request)

        return wrapped

    return as_async if request.param == "async def" else lambda function: function


@pytest.fixture
def release():
    """Lets callbacks that wait for it go, at the end of the test at the latest."""
    event = threading.Event()
    yield event
    event.set()


def tool_results(client, run_id):
    return [event.tool_result for event in events(client.watch(run_id), "tool_result")]


def told(client, run_id):
    """What the model was told of its first call that ended."""
    output = client.read(tool_results(client, run_id)[0].output)
    return output if isinstance(output, str) else json.dumps(output)


def never(request):
    raise AssertionError(f"it was asked: {request}")


def test_a_question_from_any_depth_is_answered(client, callback):
    asked = []
    chat = client.conversation(str(uuid.uuid4()), on_question=callback(lambda one: asked.append(one) or "Green"))
    reply = chat.send("Go.", profile="front")
    assert "".join(reply) == "Done."
    assert [(one.text, one.options, one.path, one.run_id) for one in asked] == [
        ("Which?", ["Red", "Blue"], "front/desk", reply.run_id())
    ]
    assert told(client, reply.run_id()) == "Green"


def test_an_approval_is_allowed_or_edited_and_the_tool_knows_by_whom(client, callback):
    def paid(goal, decide):
        text = told(client, client.spawn(goal, on_approval=callback(decide)).result().run_id)
        return json.JSONDecoder().raw_decode(text, text.index('{"paid"'))[0]

    def halve(approval):
        return tenter.Allow(arguments={"amount": approval.arguments["amount"] // 2}, approver="manager")

    assert paid("A small one.", never) == {"paid": 5, "note": 0, "approver": None}
    assert paid("Refund.", lambda _: True) == {"paid": 500, "note": 0, "approver": ""}
    assert paid("Refund.", halve) == {"paid": 250, "note": 0, "approver": "manager"}


@pytest.mark.parametrize(("decision", "reason"), [(False, ""), (tenter.Deny("Too much."), "Too much.")])
def test_an_approval_is_denied(client, decision, reason):
    run_id = client.spawn("Refund.", on_approval=lambda _: decision).result().run_id
    assert [one.status for one in tool_results(client, run_id)] == [TOOL_STATUS_DENIED]
    assert reason in told(client, run_id)


def test_an_approver_is_shown_long_arguments_whole_and_unread_steers(client):
    shown = []
    thread = client.spawn("A long one.")
    assert read_to(thread, "approval_requested")[-1].approval_requested.arguments_cut
    thread.steer("Not that much.", wait=False)
    assert client.watch(thread.id, after_seq=thread.cursor, on_approval=lambda one: not shown.append(one)).result().ok
    assert [(one.tool, one.arguments, one.unread_steers) for one in shown] == [
        ("refund", {"amount": 500, "note": NOTE}, ["Not that much."])
    ]


def test_a_callbacks_exception_reaches_the_reader_and_the_request_still_waits(client, callback):
    chat = client.conversation(str(uuid.uuid4()), on_question=callback(lambda _: 1 / 0))
    reply = chat.send("Ask.")
    with pytest.raises(ZeroDivisionError):
        list(reply)
    [pending] = client.list_pending(conversation_id=chat.id)
    assert client.answer(pending.question.question_id, "Red").text == "Red"
    assert "".join(reply) == "Done."


@pytest.mark.parametrize(
    ("decide", "error"),
    [
        (lambda _: tenter.Allow(arguments={"amount": "all"}), tenter.InvalidArgument),
        (lambda _: "no", TypeError),
        (lambda _: None, TypeError),
        (lambda _: next(iter(())), RuntimeError),
    ],
)
def test_a_refused_edit_or_a_wrong_decision_reaches_the_reader_and_allows_nothing(client, decide, error):
    thread = client.spawn("Refund.", on_approval=decide)
    with pytest.raises(error):
        thread.result()
    assert client.get_run(thread.id).run.pending_approvals == 1
    assert thread.cancel().outcome == "cancelled"


def test_a_slow_callback_holds_up_neither_the_stream_nor_the_next_request(client, other, release):
    def answer(question):
        if question.text == "One?":
            other.answer(question.id, "Theirs")
            release.wait(GIVE_UP_S)
        return "Ours"

    thread = client.spawn("Do it twice.", on_question=answer)
    answers = [event.question_settled.text for event in events(thread, "question_settled")]
    assert (sorted(answers), thread.result().ok) == (["Ours", "Theirs"], True)


def test_requests_come_one_at_a_time(client):
    steps = []

    async def answer(question):
        steps.append("begun")
        await asyncio.sleep(0.05)
        steps.append("done")
        return "Yes"

    assert client.spawn("Do it twice.", on_question=answer).result().ok
    assert steps == ["begun", "done", "begun", "done"]


def test_losing_the_race_to_someone_else_is_no_error(client, other):
    # It blocks the loop, so the settlement is not seen before its own answer is sent.
    async def decide(approval):
        other.approve(approval.id, allow=False)
        return True

    async def answer(question):
        other.answer(question.id, "Theirs")
        return "Ours"

    assert client.spawn("Refund.", on_approval=decide).result().ok
    assert told(client, client.spawn("Ask.", on_question=answer).result().run_id) == "Theirs"


def test_an_async_callback_is_cancelled_once_its_request_is_settled(client, other):
    steps = []

    async def answer(question):
        if steps:
            steps.append("next")
            return "Ours"
        other.answer(question.id, "Theirs")
        try:
            await asyncio.Event().wait()
        finally:
            steps.append("cancelled")

    assert client.spawn("Do it twice.", on_question=answer).result().ok
    assert steps == ["cancelled", "next"]


def test_an_expiry_is_no_error(tmp_path, connect, release):
    with serving(tmp_path, approval_s=1) as server:
        client = connect(server.url)
        run_id = client.spawn("Refund.", on_approval=lambda _: release.wait(GIVE_UP_S)).result().run_id
        assert [one.status for one in tool_results(client, run_id)] == [TOOL_STATUS_DENIED]


def test_a_settled_request_is_not_asked_again_in_a_replay(client):
    asked, request_id = [], str(uuid.uuid4())
    first = client.spawn("Do it twice.", interactive=True, request_id=request_id)
    settled = read_to(first, "question_asked")[-1].question_asked
    client.answer(settled.question_id, "Theirs")
    again = client.spawn("Do it twice.", request_id=request_id, on_question=lambda one: asked.append(one.id) or "Ours")
    assert again.result().ok
    assert len(asked) == 1 and settled.question_id not in asked


def test_a_reply_that_nobody_reads_is_attended_so_that_the_next_can_run(client):
    chat = client.conversation(str(uuid.uuid4()), on_question=lambda _: "Red")
    chat.send("Ask.")
    assert chat.send("Hello.").result().ok


def test_a_question_is_asked_once_across_a_crash(tmp_path, connect):
    asked = []

    def answer(question):
        asked.append(question)
        server.kill()
        threading.Timer(0.1, server.start).start()
        return "Red"

    with serving(tmp_path) as server:
        client = connect(server.url)
        assert told(client, client.spawn("Ask.", on_question=answer).result().run_id) == "Red"
        assert len(asked) == 1


def test_closing_ends_the_background_threads(server):
    def loops():
        return [thread for thread in threading.enumerate() if thread.name == "tenter-loop"]

    with server.client() as client:
        with client.spawn("Refund.", on_question=never):
            assert loops()
        until(lambda: not loops())
        client.spawn("Refund.", on_question=never)
    until(lambda: not loops())


def test_what_waits_is_listed_and_settled_by_hand(client):
    labels = {"test": str(uuid.uuid4())}
    asking = client.spawn("Ask.", interactive=True, labels=labels)
    read_to(asking, "question_asked")
    refunding = client.spawn("Refund.", labels=labels)
    read_to(refunding, "approval_requested")
    approval, question = client.list_pending(labels=labels, page_size=1)
    assert (approval.run_id, client.read(approval.arguments)) == (refunding.id, {"amount": 500})

    settled = client.approve(approval.approval.approval_id, arguments={"amount": 7})
    assert json.loads(settled.arguments) == {"amount": 7}
    client.answer(question.question.question_id, "Red")
    with pytest.raises(tenter.FailedPrecondition, match="QUESTION_SETTLED"):
        client.answer(question.question.question_id, "Blue")
    assert asking.result().ok and refunding.result().ok
    assert list(client.list_pending(labels=labels)) == []
    client.delete_run(asking.id)
    with pytest.raises(tenter.NotFound, match="QUESTION_NOT_FOUND"):
        client.answer(question.question.question_id, "Red")

"""Runs that are made from another run."""

import sys
import uuid

import pytest
from pydantic import BaseModel
from support import PACKAGE, calls, events, read_to, write_config
from support.proxy import Proxy

import tenter
from tenter.testing import Server
from tenter.v1.event_pb2 import TOOL_STATUS_DENIED, TOOL_STATUS_OK

AGENTS = {
    "front": {"kind": "supervisor", "backend": "tools", "sub_agents": ["desk"]},
    "desk": {"kind": "llm", "use": ["refund"]},
}
REPLIES = [
    {"path": "front", "when": "ask", "turn": 1, **calls("delegate", agent="desk", goal="Ask.")},
    {"path": "front", "when": "refund", "turn": 1, **calls("delegate", agent="desk", goal="Refund.")},
    {"path": "**/desk", "when": "ask", "turn": 1, **calls("ask_user", question="Which?")},
    {"path": "**/desk", "when": "refund", "turn": 1, **calls("refund", amount=500)},
    {"path": "desk", "when": "wait", "text": "Too late.", "pause_ms": 600_000},
    {"path": "desk", "when": "judge", "json": {"serious": True}},
    {"path": "desk", "when": "french", "text": "Fini, merci."},
    {"path": "**", "text": "Done."},
]


class Verdict(BaseModel):
    serious: bool


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = write_config(
        tmp_path_factory.mktemp("config"), AGENTS, root="desk", workers={"desk": {"tools": ["refund"]}}
    )
    with Server(
        config, replies=REPLIES, workers=[[sys.executable, PACKAGE / "tests/support/desk_worker.py"]]
    ) as server:
        yield server


@pytest.fixture
def client(server, connect):
    return connect(server.url)


@pytest.fixture(params=["fork", "rerun"])
def again(request):
    """Each way to do all of a source's work again."""
    if request.param == "fork":
        return lambda client, source, **options: client.fork(source.id, 1, **options)
    return lambda client, source, **options: client.rerun(source.id, **options)


def ended(thread):
    assert thread.result().ok
    return thread


def waiting_at(thread, kind):
    return read_to(thread, kind)[-1]


def test_a_fork_copies_its_source_and_goes_on_as_it_is_steered(client):
    source = ended(client.spawn("Go."))
    fork = client.fork(source.id, source.cursor, steers="In French.", deltas=True)
    *copied, forked = events(read_to(fork, "forked"))
    origin = copied[0].spawned
    assert (origin.source_run_id, origin.source_seq, forked.run_id) == (source.id, len(copied), fork.id)
    assert [client.read(event.llm_result.text) for event in events(copied, "llm_result")] == ["Done."]
    assert (fork.result().output, client.watch(source.id).result().output) == ("Fini, merci.", "Done.")


@pytest.mark.parametrize("shape", [dict, list])
def test_steers_go_to_the_threads_that_they_name(client, shape):
    source = client.spawn("Ask.", profile="front", interactive=True)
    steers = shape([("front/desk", "For the desk."), ("", "For the front.")])
    fork = source.fork(waiting_at(source, "question_asked").seq, steers=steers, on_question=lambda _: "Red")
    steered = {event.path: event.steered.message for event in events(fork, "steered")}
    assert steered == {"front/desk": "For the desk.", "front": "For the front."}


def test_a_rerun_has_the_recorded_answer_in_its_events_and_no_deltas(client):
    source = ended(client.spawn("Go."))
    rerun = source.rerun(deltas=True)
    updates = list(rerun)
    assert updates == events(updates) and updates[0].spawned.source_run_id == source.id
    [answer] = [event.llm_result for event in events(updates, "llm_result")]
    assert (answer.reused, client.read(answer.text)) == (True, "Done.")
    assert (rerun.result().output, rerun.result().usage.llm_calls) == ("Done.", 0)


def test_a_call_that_the_source_never_made_needs_live_tools_and_an_approval(client, again):
    source = client.spawn("Refund.")
    waiting_at(source, "approval_requested")
    for live_tools, approvals, status in [(False, 0, TOOL_STATUS_DENIED), (True, 1, TOOL_STATUS_OK)]:
        asked = []
        thread = again(client, source, live_tools=live_tools, on_approval=lambda one, to=asked: not to.append(one))
        assert [event.tool_result.status for event in events(thread, "tool_result")] == [status]
        assert [one.run_id for one in asked] == [thread.id] * approvals


@pytest.mark.parametrize("follower", ["fork", "watch", "watch from within the copy", "watch of the child"])
@pytest.mark.parametrize(
    ("goal", "kind", "id_field", "callback", "answer"),
    [
        ("Refund.", "approval_requested", "approval_id", "on_approval", True),
        ("Ask.", "question_asked", "question_id", "on_question", "Red"),
    ],
)
def test_a_copied_request_reaches_no_callback(client, follower, goal, kind, id_field, callback, answer):
    source = client.spawn(goal, profile="front", interactive=True)
    at = waiting_at(source, kind).seq
    asked = []
    callbacks = {callback: lambda request: asked.append(request.id) or answer}
    fork = client.fork(source.id, at, live_tools=True, **(callbacks if follower == "fork" else {}))
    if follower != "fork":
        child = waiting_at(fork, kind).thread_id
        after_seq = at - 1 if follower == "watch from within the copy" else 0
        ended(client.watch(child if follower == "watch of the child" else fork.id, after_seq=after_seq, **callbacks))
    copied, renewed = events(client.watch(ended(fork).id), kind)
    assert copied.seq == at
    assert asked == [getattr(getattr(renewed, kind), id_field)]
    still_waiting = client.get_run(source.id).run
    assert still_waiting.pending_approvals + still_waiting.pending_questions == 1


def test_an_output_type_is_given_or_comes_from_the_sources_handle(client, again):
    source = ended(client.spawn("Judge.", output_type=Verdict))
    assert again(client, source).result().output == {"serious": True}
    for thread in (again(client, source, output_type=Verdict), source.fork(1), source.rerun().rerun()):
        assert thread.result().output == Verdict(serious=True)


def test_a_request_id_of_ones_own_starts_one_run(client, again):
    source, request_id = ended(client.spawn("Go.")), uuid.uuid4()
    assert again(client, source, request_id=request_id).id == again(client, source, request_id=request_id).id
    assert again(client, source).id != again(client, source).id
    with pytest.raises(tenter.AlreadyExists, match="REQUEST_ID_REUSED"):
        again(client, source, request_id=request_id, live_tools=True)


def test_a_lost_answer_starts_one_run_and_a_broken_stream_is_resumed(server, client, connect, again):
    source = client.spawn("Wait.")
    waiting_at(source, "llm_call")
    # The source's id is in the new run's first event.
    with Proxy(server.address, lambda number, data: number > 1 or source.id.encode() not in data) as proxy:
        thread = again(connect(proxy.url), source)
        seen = read_to(thread, "llm_call")
        proxy.cut()
        client.cancel(thread.id)
        seen += thread
        assert proxy.connections >= 3
    assert seen == list(client.watch(thread.id))
    assert [run.run_id for run in client.list_runs() if run.source_run_id == source.id] == [thread.id]


def test_closing_the_stream_cancels_the_new_run_if_it_asked_for_that(client, again):
    source = client.spawn("Wait.")
    with again(client, source, cancel_on_disconnect=True) as tied:
        pass
    assert client.watch(tied.id).result().outcome == "cancelled"


def test_the_new_run_joins_the_callers_trace(client, again):
    thread = again(client, ended(client.spawn("Go.")), traceparent=f"00-{'ab' * 16}-{'cd' * 8}-01")
    assert list(thread)[-1].trace_id == "ab" * 16


def test_a_refusal_has_its_class(client):
    source = ended(client.spawn("Go."))
    gone = ended(client.spawn("Go.")).id
    client.delete_run(gone)
    for refused, kind, reason in [
        (lambda: client.fork(gone, 1), tenter.NotFound, "RUN_NOT_FOUND"),
        (lambda: client.rerun(gone), tenter.NotFound, "RUN_NOT_FOUND"),
        (lambda: source.fork(source.cursor + 1), tenter.OutOfRange, "SEQ_PAST_END"),
        (lambda: source.fork(1, steers={"desk/nobody": "Hello."}), tenter.NotFound, "THREAD_NOT_FOUND"),
        (lambda: source.fork(1, steers=""), tenter.InvalidArgument, "INVALID_FIELD"),
    ]:
        with pytest.raises(kind) as raised:
            refused()
        assert raised.value.reason == reason


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"steers": ("desk", "Hello.")}, "`steers[0]` takes a (path, message) pair, not a str"),
        ({"steers": {"desk": ["Hello."]}}, "`steers[0].message` takes text, not a list"),
        ({"steers": 5}, "`steers` takes a list"),
        ({"at_seq": -1}, "`at_seq` takes a whole number from 0"),
    ],
)
def test_a_mistake_names_its_argument(client, options, complaint):
    with pytest.raises((TypeError, ValueError)) as raised:
        client.fork(**{"run_id": "any", "at_seq": 1} | options)
    assert complaint in str(raised.value)

"""The calls and values that the scenario does not reach."""

import asyncio
import json
import re
from datetime import date, datetime, timedelta, timezone

import pandas as pd
import pytest
from opentelemetry.sdk.trace import TracerProvider
from support import SCENARIO, events, read_to, write_config

import tenter
from tenter.testing import Server, serve
from tenter.v1 import acceptance_pb2, agent_service_pb2, policy_pb2


@pytest.fixture(scope="module")
def server():
    with Server(SCENARIO) as server:
        yield server


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


def test_a_watch_starts_after_a_cursor_and_knows_the_result_even_past_the_end(server, connect):
    client = connect(server.url)
    thread = client.spawn("Count.")
    assert thread.cursor == 0
    whole = list(thread)
    assert list(client.watch(thread.id, after_seq=2)) == whole[2:]
    late = client.watch(thread.id, after_seq=thread.cursor)
    assert list(late) == []
    assert late.result().output == "One two three."
    assert client.cancel(thread.id).ok


def test_a_watch_that_does_not_follow_stops_at_the_present(client):
    thread = client.spawn("Wait.", profile="stalled")
    so_far = read_to(thread, "llm_call")
    watch = client.watch(thread.id, follow=False)
    assert list(watch) == so_far
    thread.cancel()
    assert watch.result().outcome == "cancelled"


def test_closing_a_stream_cancels_only_a_thread_that_asked_for_it(server, connect):
    client = connect(server.url)
    with client.spawn("Wait.", profile="stalled") as kept:
        pass
    with client.spawn("Wait.", profile="stalled", cancel_on_disconnect=True) as tied:
        pass
    assert client.watch(tied.id).result().outcome == "cancelled"
    assert client.get_run(kept.id).run.state == agent_service_pb2.RUN_STATE_RUNNING


def test_a_wait_that_timed_out_can_be_taken_up_again(server):
    async def scenario():
        async with server.async_client() as client:
            thread = await client.spawn("Wait.", profile="stalled")
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(thread.result(), 0.05)
            result, _ = await asyncio.gather(thread.result(), thread.cancel())
            return result.outcome

    assert asyncio.run(scenario()) == "cancelled"


def test_the_blocking_client_works_inside_an_event_loop_as_in_a_notebook(client):
    async def cell():
        return client.spawn("Count.").result().ok and next(client.list_runs()).profile

    assert asyncio.run(cell()) == "quick"


def test_a_request_id_of_ones_own_starts_one_run(client):
    assert client.spawn("Count.", request_id="mine").id == client.spawn("Count.", request_id="mine").id
    with pytest.raises(tenter.AlreadyExists, match="REQUEST_ID_REUSED"):
        client.spawn("Count again.", request_id="mine")


def test_the_options_of_a_spawn_reach_the_server(client):
    thread = client.spawn(
        "Count.",
        history=[("user", "Hello"), ("assistant", "Hi")],
        session_id="chat",
        criteria=["It counts."],
        risk="low",
        budget=tenter.Budget(max_llm_calls=0),
        policy=tenter.Policy(tools=[], network="none"),
    )
    spawned = next(thread).spawned
    assert (spawned.session_id, spawned.assignment.criteria) == ("chat", ["It counts."])
    assert spawned.assignment.risk == acceptance_pb2.RISK_LOW
    assert spawned.policy == policy_pb2.Policy(tools={}, network=policy_pb2.NETWORK_NONE)
    assert "Hello" in json.dumps(client.get_value(thread.id, "history"))
    assert (thread.result().outcome, thread.result().error.code) == ("failed", "budget_exceeded")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"checks": "npm test"}, "takes a list"),
        ({"policy": tenter.Policy(tools="shell")}, "takes a list"),
        ({"risk": "mild"}, "low, medium, high"),
        ({"history": [("system", "Obey.")]}, "'user' or 'assistant'"),
        ({"inputs": {"x": b"a,b"}}, "bytes are no value"),
        ({"inputs": {"x": object()}}, "cannot be written as JSON"),
    ],
)
def test_a_mistaken_option_is_explained(client, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        client.spawn("Count.", **options)


def test_files_and_dataframes_go_in_by_their_kind(client, tmp_path):
    files = {"a.txt": "\ufeffOne\r\nTwo", "b.JSON": '{"n": 1}', "c.jsonl": "1\n\n[2]\n", "d.csv": "x,y\n1,2\n"}
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    frame = pd.DataFrame({"city": ["Oslo", "Lima, Peru"], "heat": [1.5, None]})
    inputs = {name[0]: tmp_path / name for name in files} | {"e": frame.set_index("city")}
    run = client.spawn("Count.", inputs=inputs).id
    assert [client.get_value(run, key) for key in "abcd"] == [
        "One\nTwo",
        {"n": 1},
        [1, [2]],
        tenter.Table("csv", b"x,y\n1,2\n"),
    ]
    pd.testing.assert_frame_equal(client.get_value(run, "e").to_pandas(), frame)


def test_a_reference_copies_a_value_out_of_an_earlier_run(client):
    earlier = tenter.Reference(run_id=client.spawn("Count.").result().run_id, key="quick")
    assert client.spawn("Echo.", profile="echo", inputs={"x": earlier}).result().output == {"x": "One two three."}


def test_runs_are_listed_across_pages_and_can_be_deleted(server, connect, request):
    client, labels = connect(server.url), {"test": request.node.name}
    runs = [client.spawn("Count.", labels=labels).result().run_id for _ in range(3)]
    assert [run.run_id for run in client.list_runs(labels=labels, state="ended", page_size=2)] == runs[::-1]
    assert [thread.path for thread in client.get_run(runs[0]).threads] == ["quick"]
    client.delete_run(runs[0])
    assert len(list(client.list_runs(labels=labels))) == 2
    with pytest.raises(tenter.NotFound, match="RUN_NOT_FOUND"):
        client.delete_run(runs[0])


def test_runs_are_filtered_by_profile_outcome_config_and_time(server, connect, request):
    client, labels = connect(server.url), {"test": request.node.name}
    quick = client.spawn("Count.", labels=labels).result().run_id
    # A zone that was dropped would move the bound by hours.
    between = datetime.now(timezone(timedelta(hours=-7)))
    stalled = client.spawn("Wait.", profile="stalled", labels=labels).cancel().run_id
    first, second = client.get_run(quick).run, client.get_run(stalled).run

    def found(**filters):
        return [run.run_id for run in client.list_runs(labels=labels, **filters)]

    assert re.fullmatch("[0-9a-f]{64}", first.config_hash)
    assert (found(profile="quick"), found(profile="stalled")) == ([quick], [stalled])
    assert (found(outcome="ok"), found(outcome="cancelled")) == ([quick], [stalled])
    assert (found(config_hash=first.config_hash), found(config_hash="0" * 64)) == ([stalled, quick], [])
    assert (found(spawned_before=between), found(spawned_after=between)) == ([quick], [stalled])
    assert (found(spawned_before=second.spawn_time), found(spawned_after=first.spawn_time)) == ([quick], [stalled])
    assert found(state="parked") == []


@pytest.mark.parametrize(
    ("filters", "complaint"),
    [
        ({"spawned_after": datetime(2026, 1, 1)}, "`spawned_after` needs a datetime with a time zone"),
        ({"spawned_before": date(2026, 1, 1)}, "`spawned_before` takes a datetime"),
        ({"outcome": "fine"}, "ok, partial, failed"),
    ],
)
def test_a_mistaken_filter_is_explained(client, filters, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        next(client.list_runs(**filters))


def test_the_prompt_of_a_model_call_can_be_read(server, connect):
    client = connect(server.url)
    thread = client.spawn("Count to three.", history=[("user", "Hello"), ("assistant", "Hi")])
    log = events(thread)
    [call] = events(log, "llm_call")
    assert re.fullmatch("[0-9a-f]+", call.llm_call.request_hash)

    messages = client.get_prompt(thread.id, call.seq)["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "user"]
    assert "Answers at once." in messages[0]["content"]
    assert "Count to three." in messages[-1]["content"]
    with pytest.raises(tenter.NotFound, match="CALL_NOT_FOUND"):
        client.get_prompt(thread.id, log[0].seq)


def test_profiles_are_listed_with_the_root(client):
    listing = client.list_profiles()
    assert listing.root == "quick"
    assert {"echo", "quick", "slow", "stalled"} <= {profile.name for profile in listing.profiles}


def test_a_run_joins_the_current_span_or_the_one_that_is_named(server, connect):
    client = connect(server.url)
    with TracerProvider().get_tracer("test").start_as_current_span("caller") as span:
        implicit = client.spawn("Count.")
        explicit = client.spawn("Count.", traceparent=f"00-{'ab' * 16}-{'cd' * 8}-01")
    assert next(implicit).trace_id == f"{span.get_span_context().trace_id:032x}"
    assert next(explicit).trace_id == "ab" * 16


def test_a_closed_client_says_so(server, connect):
    client = connect(server.url)
    client.close()
    with pytest.raises(ValueError, match="closed"):
        client.list_profiles()


def test_a_change_is_approved_read_and_accepted(tmp_path):
    (workspace := tmp_path / "app").mkdir()
    config = write_config(tmp_path / "config", {"writer": {"kind": "llm", "use": ["write_file"]}})
    calls = [{"name": "write_file", "arguments": {"path": f"{name}.txt", "content": "Hello\n"}} for name in "ab"]
    replies = [
        {"path": "writer", "turn": 1, "tool_calls": calls[:1]},
        {"path": "writer", "turn": 2, "tool_calls": calls[1:]},
        {"path": "writer", "text": "Done."},
    ]
    with serve(config, replies=replies, args=["--workspace", workspace]) as client:
        thread = client.spawn("Write.", policy=tenter.Policy(ask=["write_file"]))
        first = read_to(thread, "approval_requested")[-1].approval_requested
        assert [run.run_id for run in client.list_runs(pending_approval=True)] == [thread.id]
        seq = client.set_policy(thread.id, tenter.Policy(network="none"))
        assert client.approve(first.approval_id, approver="tester").decision == policy_pb2.DECISION_ALLOW
        seen = read_to(thread, "approval_requested")
        assert [event.seq for event in events(seen, "policy_set")] == [seq]
        denial = client.approve(seen[-1].approval_requested.approval_id, allow=False, reason="One will do.")
        assert (denial.decision, denial.reason) == (policy_pb2.DECISION_DENY, "One will do.")

        change = thread.result().change
        assert b"+Hello" in client.get_change(thread.id)
        assert list(workspace.iterdir()) == []
        assert client.accept(thread.id, change.tree).state == acceptance_pb2.CHANGE_STATE_MERGED
        assert [file.name for file in workspace.iterdir()] == ["a.txt"]


def test_a_test_server_that_cannot_start_says_why(tmp_path):
    with pytest.raises(RuntimeError, match="unknown_kind"), serve(write_config(tmp_path, {"a": {"kind": "lmm"}})):
        pass

"""Reverting a change, limiting hosts, and hearing what commands print."""

import asyncio

import pytest
from support import calls, events, read_to, write_config

import tenter
from tenter.testing import Server
from tenter.v1.acceptance_pb2 import CHANGE_STATE_MERGED, CHANGE_STATE_REVERTED


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "app").mkdir()
    return folder


@pytest.fixture
def server(tmp_path, workspace):
    config = write_config(tmp_path / "config", {"writer": {"kind": "llm", "use": ["shell"]}})
    replies = [
        {"path": "writer", "turn": 1, **calls("shell", command="echo Noted. | tee note.txt")},
        {"path": "writer", "text": "Done."},
    ]
    with Server(config, replies=replies, args=["--workspace", workspace, "--no-sandbox"]) as server:
        yield server


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


def printed(pieces):
    return b"".join(piece.data for piece in pieces)


def test_only_a_merged_change_is_reverted_and_a_repeat_changes_nothing(server, client, workspace):
    result = client.spawn("Write.").result()
    with pytest.raises(tenter.FailedPrecondition) as refusal:
        client.revert(result.run_id)
    assert refusal.value.reason == "NOT_REVERTIBLE"

    assert client.accept(result.run_id, result.change.tree).state == CHANGE_STATE_MERGED
    assert client.revert(result.run_id).state == CHANGE_STATE_REVERTED
    assert list(workspace.iterdir()) == []

    async def repeat():
        async with tenter.AsyncClient(server.url) as other:
            return await other.revert(result.run_id)

    (workspace / "note.txt").write_text("Noted.\n")
    assert asyncio.run(repeat()).state == CHANGE_STATE_REVERTED
    assert (workspace / "note.txt").exists()


@pytest.mark.parametrize("hosts", [None, [], ["*.example.com", "example.com:443"]])
def test_hosts_reach_the_server(client, hosts):
    policy = next(client.spawn("Write.", policy=tenter.Policy(hosts=hosts))).spawned.policy
    assert (policy.hosts.names if policy.HasField("hosts") else None) == hosts


def test_deltas_alone_give_only_events_and_model_text(client):
    updates = list(client.spawn("Write.", deltas=True))
    assert {type(update) for update in updates} == {tenter.Event, tenter.Delta}
    assert "".join(update.text for update in updates if isinstance(update, tenter.Delta)) == "Done."


def test_a_spawn_and_a_watch_hear_a_command_and_still_give_only_events(client):
    heard, overheard = [], []
    thread = client.spawn("Write.", policy=tenter.Policy(ask=["shell"]), on_command_output=heard.append)
    watch = client.watch(thread.id, on_command_output=overheard.append)
    client.approve(read_to(watch, "approval_requested")[-1].approval_requested.approval_id)

    updates = [*thread, *watch]
    assert events(updates) == updates
    assert printed(heard) == printed(overheard) == b"Noted.\n"
    assert heard[0].call == events(updates, "tool_call")[0].seq


def test_a_reply_keeps_a_commands_output_out_of_its_text(server):
    heard = []

    async def chat():
        async with tenter.AsyncClient(server.url) as client:
            return [text async for text in client.conversation("c", on_command_output=heard.append).send("Write.")]

    assert "".join(asyncio.run(chat())) == "Done."
    assert printed(heard) == b"Noted.\n"


def test_an_output_callback_that_would_never_run_is_refused(client):
    async def hear(piece):
        pass

    with pytest.raises(TypeError, match="async def"):
        client.spawn("Write.", on_command_output=hear)
    assert list(client.list_runs()) == []

"""Reading a table's rows, a step's patch, a run's threads and what a run can start with."""

import pytest
from support import calls, read_to, write_config

import tenter
from tenter.testing import Server
from tenter.v1.policy_pb2 import POLICY_SOURCE_SPAWN, SANDBOX_READ_ONLY

AGENTS = {
    "lead": {"kind": "supervisor", "backend": "tools", "sub_agents": ["helper"]},
    "helper": {"kind": "llm"},
    "writer": {"kind": "llm", "model": "small", "tools": ["write_file"], "budget": {"max_llm_calls": 9}},
}
# The last is past `snapshot_bytes`.
VERSIONS = ["one\n", "two\n", "three, and longer\n", "four\n"]
REPLIES = [
    {"path": "lead", "turn": 1, **calls("delegate", agent="helper", goal="Help.")},
    *(
        {"path": "writer", "turn": turn, **calls("write_file", path="note.txt", content=content)}
        for turn, content in enumerate(VERSIONS, 1)
    ),
    {"path": "writer", "text": "Too late.", "pause_ms": 600_000},
    {"path": "*", "text": "Done."},
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queries")
    (folder / "app").mkdir()
    # They take the profiles past one page.
    spares = {f"spare{n}": {"kind": "llm"} for n in range(500)}
    llm = {"models": {"small": {"name": "small-model"}}}
    config = write_config(folder / "config", AGENTS | spares, root="lead", llm=llm, limits={"snapshot_bytes": 20})
    with Server(config, replies=REPLIES, args=["--workspace", folder / "app", "--no-sandbox"]) as server:
        yield server


@pytest.fixture
def client(server, connect):
    return connect(server.url)


def edits(patch):
    return [line for line in patch.decode().splitlines() if line[0] in "+-" and line[:3] not in ("+++", "---")]


def test_a_tables_rows_are_joined_up_to_max_rows(client):
    rows = [[str(n), f"city {n}"] for n in range(2100)]
    data = "\n".join(map(",".join, [["n", "city"], *rows])).encode()
    inputs = {"table": tenter.Table("csv", data), "note": "Text."}
    run_id = client.spawn("Read.", profile="helper", inputs=inputs).result().run_id

    for max_rows in (None, 2, 1001, 2**40):
        table = client.get_table(run_id, "table", max_rows=max_rows)
        assert [row.cells for row in table.rows] == rows[:max_rows]
        assert ([column.name for column in table.columns], table.row_count) == (["n", "city"], 2100)
        assert bool(table.next_page_token) == (len(table.rows) < 2100)
    with pytest.raises(tenter.FailedPrecondition, match="NOT_A_TABLE"):
        client.get_table(run_id, "note")


@pytest.mark.parametrize(("limit", "error"), [(0, ValueError), (-1, ValueError), ("2", TypeError), (1.5, TypeError)])
def test_a_limit_that_is_no_count_is_named(client, limit, error):
    with pytest.raises(error, match="`max_rows`"):
        client.get_table("run", "table", max_rows=limit)
    with pytest.raises(error, match="`max_threads`"):
        client.get_run("run", max_threads=limit)


def test_each_step_has_its_patch_while_the_thread_works(client):
    thread = client.spawn("Write.", profile="writer")
    first, second, _, last = (read_to(thread, "tool_result")[-1].seq for _ in VERSIONS)

    assert edits(client.get_change(thread.id, at_seq=second)) == ["+two"]
    assert edits(client.get_change(thread.id, at_seq=second, after_seq=first)) == ["-one", "+two"]
    with pytest.raises(tenter.FailedPrecondition, match="FILES_NOT_RECORDED"):
        client.get_change(thread.id, at_seq=last)


def test_a_run_has_its_threads_up_to_max_threads_each_with_its_policy(client):
    run_id = client.spawn("Lead.", policy=tenter.Policy(sandbox="read_only")).result().run_id

    assert [thread.path for thread in client.get_run(run_id, max_threads=1).threads] == ["lead"]
    _, helper = client.get_run(run_id).threads
    assert helper.policy.sandbox == SANDBOX_READ_ONLY
    assert (POLICY_SOURCE_SPAWN, "lead") in [(layer.source, layer.path) for layer in helper.policy.layers]


def test_profiles_are_joined_and_keep_the_workspaces_and_models(client):
    listing = client.list_profiles()
    assert (listing.root, listing.workspaces, listing.models) == ("lead", ["app"], ["small"])
    assert (len(listing.profiles) > 500, listing.next_page_token) == (True, "")

    (writer,) = (profile for profile in listing.profiles if profile.name == "writer")
    assert (writer.instructions.strip(), writer.model) == ("Do as you are asked.", "small")
    assert (writer.tools, writer.policy.tools.names, writer.budget.max_llm_calls) == (["write_file"], ["write_file"], 9)

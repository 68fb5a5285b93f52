"""`watch_runs`: runs as they change."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest
from support import SCENARIO
from support.proxy import Proxy

import tenter
from tenter.testing import Server
from tenter.v1.agent_service_pb2 import RUN_STATE_ENDED


@pytest.fixture(scope="module")
def server():
    with Server(SCENARIO) as server:
        yield server


def test_a_run_comes_when_it_begins_and_when_it_ends(server, connect):
    client = connect(server.url)
    with client.watch_runs() as changes:
        thread = client.spawn("Wait.", profile="stalled")
        begun = next(changes)
        assert (begun.run_id, begun.state == RUN_STATE_ENDED) == (thread.id, False)
        thread.cancel()
        assert next(run for run in changes if run.state == RUN_STATE_ENDED).run_id == thread.id
    assert list(changes) == []


def test_the_filters_are_those_of_list_runs(server, connect):
    client = connect(server.url)
    filters = {"state": "ended", "outcome": "ok", "labels": {"team": 7}, "spawned_after": datetime.now(timezone.utc)}
    with client.watch_runs(**filters) as changes:
        client.spawn("Count.").result()
        client.spawn("Wait.", profile="stalled", labels={"team": 7}).cancel()
        wanted = client.spawn("Count.", labels={"team": 7}).result().run_id
        assert [next(changes).run_id] == [run.run_id for run in client.list_runs(**filters)] == [wanted]
    with pytest.raises(TypeError, match="page_size"):
        client.watch_runs(page_size=1)


def test_opening_is_tried_again_and_a_later_break_is_an_error(server, connect):
    with Proxy(server.address, lambda number, data: number > 1) as proxy:
        changes = connect(proxy.url).watch_runs()
        proxy.cut()
        for _ in range(2):
            with pytest.raises(tenter.Unavailable):
                next(changes)


def test_a_refusal_is_raised_by_the_call_itself(connect, tmp_path):
    tokens = tmp_path / "tokens.yaml"
    tokens.write_text("tokens: [{principal: ada, token: ada-0123456789abcdef, may: [call]}]")
    with Server(SCENARIO, args=["--tokens", str(tokens)]) as server, pytest.raises(tenter.Unauthenticated):
        connect(server.url).watch_runs()


def test_another_thread_can_end_the_loop(server):
    with server.client() as client, ThreadPoolExecutor(1) as pool, client.watch_runs(profile="echo") as changes:
        reading = pool.submit(list, changes)
        client.list_profiles()
        changes.close()
        assert reading.result() == []


def test_with_asyncio_closing_ends_a_read_and_cancelling_one_breaks_the_stream(server):
    async def main():
        async with server.async_client() as client:
            closed, broken = [await client.watch_runs(profile="echo") for _ in range(2)]
            reads = [asyncio.ensure_future(anext(changes, None)) for changes in (closed, broken)]
            await client.list_profiles()
            closed.close()
            assert await reads[0] is None
            reads[1].cancel()
            with pytest.raises(asyncio.CancelledError):
                await reads[1]
            with pytest.raises(tenter.Unavailable):
                await anext(broken)

    asyncio.run(main())

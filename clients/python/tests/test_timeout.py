"""A wait that is given up leaves the run going and the handle usable."""

import asyncio
import contextlib

import pytest
from support import SCENARIO, events, until

from tenter.testing import Server


@pytest.fixture(scope="module")
def server():
    with Server(SCENARIO) as server:
        yield server


@pytest.mark.parametrize("cancel_on_disconnect", [False, True])
def test_a_thread_outlives_a_timeout(server, connect, cancel_on_disconnect):
    client = connect(server.url)
    thread = client.spawn("Wait.", profile="stalled", cancel_on_disconnect=cancel_on_disconnect)
    for timeout in (0.2, 0):
        with pytest.raises(TimeoutError, match=f"{timeout} s"):
            thread.result(timeout)
    cursor = thread.cursor

    assert "by hand" in thread.cancel("by hand", timeout=60).error.message
    assert events(thread) == events(client.watch(thread.id, after_seq=cursor))
    assert thread.result(timeout=0).outcome == "cancelled"


def test_a_reply_outlives_a_timeout(server, connect, request):
    reply = (
        connect(server.url).conversation(str(id(request)), cancel_on_disconnect=True).send("Wait.", profile="stalled")
    )
    with pytest.raises(TimeoutError):
        reply.result(timeout=0.1)
    reply.cancel("by hand", timeout=60)
    assert "by hand" in reply.result(timeout=60).error.message


def test_polling_without_waiting_comes_to_the_result(server, connect):
    thread = connect(server.url).spawn("Count.")

    def poll():
        with contextlib.suppress(TimeoutError):
            return thread.result(timeout=0)

    assert until(poll).output == "One two three."


def test_a_reply_times_out_while_another_task_reads_it(server):
    async def scenario():
        async with server.async_client() as client:
            reply = client.conversation("shared").send("Wait.", profile="stalled")
            other = asyncio.create_task(reply.result())
            with pytest.raises(TimeoutError):
                await reply.result(timeout=0.2)
            await reply.cancel()
            return (await other).outcome

    assert asyncio.run(scenario()) == "cancelled"


def test_a_timeout_ends_the_wait_for_a_server_that_is_away(connect):
    with Server(SCENARIO) as server:
        client = connect(server.url, patience=30)
        thread = client.spawn("Wait.", profile="stalled")
        server.kill()
        with pytest.raises(TimeoutError):
            thread.result(timeout=0.3)
        with pytest.raises(TimeoutError):
            client.cancel(thread.id, timeout=0.1)
        server.start()
        thread.cancel()
        assert thread.result().outcome == "cancelled"


def test_a_timeout_is_a_number(server, connect):
    with pytest.raises(TypeError, match="`timeout` takes seconds"):
        connect(server.url).spawn("Count.").result(timeout="5")

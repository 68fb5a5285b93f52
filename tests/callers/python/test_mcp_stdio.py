import asyncio

import pytest
from support.mcp_client import REVISIONS, over_stdio
from support.tenter import LISTEN, Tenter, until

pytestmark = pytest.mark.parametrize("mode", REVISIONS, ids=REVISIONS.get)


@pytest.fixture(autouse=True)
def no_signal(monkeypatch):
    # The client would send a signal after two seconds, and then the end of the input would not be what stopped Tenter.
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 30)


async def test_closing_cancels_the_runs_at_work_and_at_a_question_and_exits(tmp_path, mode):
    tenter, asked = Tenter(tmp_path), asyncio.Event()

    async def never_answer(context, question):
        asked.set()
        await asyncio.Future()

    async with over_stdio(tenter, mode, LISTEN, elicitation_callback=never_answer) as client:
        calls = [asyncio.create_task(client.call_tool(name, {"goal": name})) for name in ["sleeper", "clerk"]]
        await asked.wait()
        await tenter.run_with("sleeper")

    assert tenter.log.read_text().endswith("exit code 0\n")
    assert tenter.stored_outcomes() == ["OUTCOME_CANCELLED"] * 2
    for call in calls:
        call.cancel()
    await asyncio.gather(*calls, return_exceptions=True)


async def test_a_call_that_nobody_can_approve_fails_and_cancels_its_run(tmp_path, mode):
    tenter = Tenter(tmp_path)
    async with over_stdio(tenter, mode) as client:
        result = await client.call_tool("guarded", {"goal": "Hello"})
        assert result.is_error
        assert "--listen" in result.content[0].text
        assert await until(lambda: tenter.stored_outcomes()[0]) == "OUTCOME_CANCELLED"

import functools

import pytest
from mcp import MCPError
from mcp.types import INVALID_PARAMS, ElicitResult
from support.mcp_client import REVISIONS, over_http, run_of
from support.tenter import SENTENCE, new_trace, unique

each_revision = pytest.mark.parametrize("mode", REVISIONS, ids=REVISIONS.get)


@each_revision
async def test_the_span_in_the_header_is_the_parent_of_the_run_unless_meta_has_one(tenter, mode):
    (in_header, header_ids), (in_meta, meta_ids) = new_trace(), new_trace()
    async with over_http(tenter, mode, {"traceparent": in_header}) as client:
        for meta, ids in [(None, header_ids), ({"traceparent": in_meta}, meta_ids)]:
            result = await client.call_tool("writer", {"goal": "Hello"}, meta=meta)
            assert await tenter.parent_of_root_span(run_of(result)) == ids


@each_revision
async def test_two_clients_that_number_their_calls_alike_get_a_run_each(tenter, mode):
    runs = set()
    for _ in range(2):
        async with over_http(tenter, mode) as client:
            runs.add(run_of(await client.call_tool("writer", {"goal": "Hello"})))
    assert len(runs) == 2


CARD = ElicitResult(action="accept", content={"answer": "Card"})


@pytest.fixture
async def ask_clerk(tenter):
    """Makes one round of a call in 2026-07-28, and leaves its questions to the test."""
    async with over_http(tenter, "auto", elicitation_callback=pytest.fail) as client:
        yield functools.partial(client.session.call_tool, "clerk", {"goal": "Hello"}, allow_input_required=True)


async def test_a_reply_to_no_question_is_ignored_and_the_question_is_asked_again(ask_clerk):
    asked = await ask_clerk()
    again = await ask_clerk(request_state=asked.request_state, input_responses={"other": CARD})
    assert again.input_requests == asked.input_requests
    replies = dict.fromkeys(["other", *again.input_requests], CARD)
    done = await ask_clerk(request_state=again.request_state, input_responses=replies)
    assert done.content[0].text == "The refund is made."


async def test_an_altered_state_is_refused_and_answers_nothing(ask_clerk):
    asked = await ask_clerk()
    with pytest.raises(MCPError) as refused:
        await ask_clerk(
            request_state=f"{asked.request_state}-altered", input_responses=dict.fromkeys(asked.input_requests, CARD)
        )
    assert refused.value.code == INVALID_PARAMS
    assert (await ask_clerk(request_state=asked.request_state)).input_requests == asked.input_requests


async def test_a_question_that_was_given_up_does_not_hold_up_its_conversation(tenter):
    arguments = {"goal": "Hello", "conversation_id": unique()}
    async with over_http(tenter, "auto", elicitation_callback=pytest.fail) as client:
        asked = await client.session.call_tool("clerk", arguments, allow_input_required=True)
        assert (await client.call_tool("writer", arguments)).content[0].text == SENTENCE
    assert await tenter.outcome(asked.request_state) == "OUTCOME_CANCELLED"

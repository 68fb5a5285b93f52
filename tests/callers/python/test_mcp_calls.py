"""What holds on both transports, with a handshake and without."""

import asyncio
import functools
import json

import pytest
from mcp import MCPError
from mcp.types import INVALID_PARAMS, ElicitResult
from support.mcp_client import REVISIONS, over_http, over_stdio, run_of
from support.tenter import LISTEN, SENTENCE, VERDICT, Tenter, new_trace, unique, until


@pytest.fixture(params=["http", "stdio"])
def transport(request):
    return request.param


@pytest.fixture
def server(transport, tenter, tmp_path):
    return tenter if transport == "http" else Tenter(tmp_path)


@pytest.fixture(params=REVISIONS, ids=REVISIONS.get)
def connect(request, transport, server):
    if transport == "http":
        return functools.partial(over_http, server, request.param)
    return functools.partial(over_stdio, server, request.param, LISTEN)


class User:
    """Gives these replies to questions, in turn."""

    def __init__(self, *replies):
        self.replies = iter(replies)
        self.questions = []

    async def __call__(self, context, question):
        self.questions.append(question)
        return next(self.replies)


class Progress:
    def __init__(self):
        self.counts = []
        self.lines = []

    async def __call__(self, count, total, line):
        self.counts.append(count)
        self.lines.append(line)

    async def notices(self, count):
        """Waits until it has been told of so many approvals."""

        def told():
            return {line for line in self.lines if "must allow or deny" in line}

        await until(lambda: len(told()) >= count)
        return told()


def accept(answer):
    return ElicitResult(action="accept", content={"answer": answer})


async def test_each_agent_is_a_tool(connect):
    async with connect() as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert tools.keys() >= {"broken", "clerk", "guarded", "judge", "lead", "sleeper", "writer"}
    assert tools["writer"].description == "Answers in a sentence."
    assert tools["writer"].input_schema["required"] == ["goal"]
    assert tools["writer"].output_schema is None
    assert tools["judge"].output_schema["required"] == ["summary", "serious"]


async def test_the_model_sees_a_calls_arguments_and_the_caller_gets_its_answer(connect, server):
    arguments = {"goal": "Sum it up.", "inputs": {"report": "Caisse gelée"}, "variables": {"reader": "a child"}}
    async with connect() as client:
        result = await client.call_tool("writer", arguments)
        assert (result.is_error, result.content[0].text) == (False, SENTENCE)
        for text in ["Sum it up.", "Caisse gelée", "Write for a child."]:
            assert text in server.prompt(run_of(result))


async def test_progress_rises_and_tells_of_the_work_of_children(connect, server):
    goal, progress = f"Rate it. {unique()}", Progress()
    async with connect() as client:
        call = asyncio.create_task(client.call_tool("guarded", {"goal": goal}, progress_callback=progress))
        run_id = await server.run_with(goal)
        for count in [1, 2]:
            await progress.notices(count)
            server.allow(*server.approvals(run_id))
        assert not (await call).is_error
    assert run_id in progress.lines[0]
    assert "guarded/judge has ended: ok" in progress.lines
    assert progress.counts == sorted(set(progress.counts))


async def test_an_output_with_a_schema_is_structured_content_and_text(connect):
    async with connect() as client:
        result = await client.call_tool("judge", {"goal": "Hello"})
    assert result.structured_content == json.loads(result.content[0].text) == VERDICT


async def test_a_failed_run_and_bad_arguments_are_errors_for_the_model_to_read(connect):
    async with connect() as client:
        for name, arguments, why in [("broken", {"goal": "Hello"}, "The model refuses."), ("judge", {}, "goal")]:
            result = await client.call_tool(name, arguments)
            assert result.is_error
            assert why in result.content[0].text


async def test_an_unknown_tool_is_an_error_of_the_protocol(connect):
    async with connect() as client:
        with pytest.raises(MCPError) as refused:
            await client.call_tool("nobody", {"goal": "Hello"})
    assert refused.value.code == INVALID_PARAMS


async def test_each_question_is_an_elicitation_whose_answer_the_model_sees(connect, server):
    user = User(accept("A-1002"), accept("By cheque"))
    async with connect(elicitation_callback=user) as client:
        result = await client.call_tool("clerk", {"goal": "Ask twice."})
        prompt = server.prompt(run_of(result))
    assert [question.message for question in user.questions] == ["Which order?", "Refund how?\n- Card\n- Voucher"]
    assert user.questions[0].requested_schema["required"] == ["answer"]
    assert result.content[0].text == "The refund is made."
    assert "A-1002" in prompt
    assert "By cheque" in prompt


async def test_the_model_is_told_when_the_user_declines_or_dismisses_a_question(connect, server):
    user = User(ElicitResult(action="decline"), ElicitResult(action="cancel"))
    async with connect(elicitation_callback=user) as client:
        for told in ["The user declined", "The user dismissed"]:
            result = await client.call_tool("clerk", {"goal": "Hello"})
            assert not result.is_error
            assert told in server.prompt(run_of(result))


async def test_the_model_is_not_offered_questions_if_the_client_cannot_ask(connect, server):
    async with connect() as client:
        result = await client.call_tool("writer", {"goal": "Hello"})
        assert "ask_user" not in server.prompt(run_of(result))
        # This one asks all the same.
        assert (await client.call_tool("clerk", {"goal": "Hello"})).content[0].text == "The refund is made."


async def test_the_model_sees_the_earlier_calls_of_its_conversation_and_no_others(connect, server):
    conversation = {"conversation_id": unique()}
    async with connect() as client:
        await client.call_tool("writer", {"goal": "My name is Ada.", **conversation})
        second = await client.call_tool("writer", {"goal": "Who am I?", **conversation})
        stranger = await client.call_tool("writer", {"goal": "Who am I?"})
        assert "My name is Ada." in server.prompt(run_of(second))
        assert "Ada" not in server.prompt(run_of(stranger))


async def test_a_cancel_ends_the_run_of_that_call_and_no_other(connect, server):
    goals = [unique(), unique()]
    async with connect() as client:
        calls = [asyncio.create_task(client.call_tool("sleeper", {"goal": goal})) for goal in goals]
        runs = [await server.run_with(goal) for goal in goals]
        for call, run_id in zip(calls, runs, strict=True):
            assert server.run(run_id)["state"] == "RUN_STATE_RUNNING"
            call.cancel()
            assert await server.outcome(run_id) == "OUTCOME_CANCELLED"
        assert (await client.call_tool("writer", {"goal": "Hello"})).content[0].text == SENTENCE


async def test_a_waiting_approval_is_reported_and_left_to_a_person(connect, server):
    goal, user, progress = unique(), User(), Progress()
    async with connect(elicitation_callback=user) as client:
        call = asyncio.create_task(client.call_tool("guarded", {"goal": goal}, progress_callback=progress))
        (notice,) = await progress.notices(1)
        (approval_id,) = server.approvals(await server.run_with(goal))
        assert approval_id in notice
        server.allow(approval_id)
        assert (await call).content[0].text == "The call is settled."
    assert not user.questions


async def test_the_span_in_meta_is_the_parent_of_the_run(connect, server):
    traceparent, ids = new_trace()
    async with connect() as client:
        result = await client.call_tool("writer", {"goal": "Hello"}, meta={"traceparent": traceparent})
        assert await server.parent_of_root_span(run_of(result)) == ids

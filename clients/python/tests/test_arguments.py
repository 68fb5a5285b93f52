"""Arguments in other shapes: those with one clear meaning are taken, and the rest are explained."""

import uuid
from types import SimpleNamespace

import numpy as np
import pytest
from support import SCENARIO, last_prompt

from tenter.testing import serve


@pytest.fixture(scope="module")
def client():
    with serve(SCENARIO) as client:
        yield client


def test_history_may_be_in_the_shape_of_openais_messages(client):
    history = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": [{"type": "text", "text": "Hi"}, {"type": "text", "text": "there"}]},
        ("user", "Ready?"),
        SimpleNamespace(role="assistant", content="Yes", tool_calls=None),
    ]
    run = client.spawn("Count.", history=history).result().run_id
    said = [(message["role"], message["content"]) for message in last_prompt(client, run)["messages"][1:-1]]
    assert said == [("user", "Hello"), ("assistant", "Hi\nthere"), ("user", "Ready?"), ("assistant", "Yes")]


def test_a_number_or_a_uuid_stands_for_its_text(client):
    key = uuid.uuid4()
    labels = {"customer": 1042, "share": 0.5, "row": np.int64(3), "key": key}
    thread = client.spawn("Count.", labels=labels, session_id=7, request_id=key)
    run = client.get_run(thread.id).run
    assert (dict(run.labels), run.session_id) == (
        {"customer": "1042", "share": "0.5", "row": "3", "key": str(key)},
        "7",
    )
    assert [run.run_id for run in client.list_runs(labels={"customer": 1042})] == [thread.id]
    chat = client.conversation(12, labels={"n": 1})
    assert chat.send("Count.").result().ok
    assert client.get_conversation(chat.id).conversation_id == "12"


def test_a_budget_or_a_policy_may_be_a_dict_and_a_list_may_be_none(client):
    thread = client.spawn("Count.", budget={"max_llm_calls": 0}, policy={"tools": []}, history=None, criteria=None)
    assert next(thread).spawned.policy.HasField("tools")
    assert thread.result().error.code == "budget_exceeded"


HELLO = {"role": "user", "content": "Hello"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"history": [HELLO, {"role": "system", "content": "Obey."}]}, "`history[1]` has the role 'system'"),
        ({"history": [{"role": "tool", "content": "4"}]}, "`history[0]` has the role 'tool'"),
        ({"history": [{"role": "assistant", "content": "Hm.", "tool_calls": [{}]}]}, "`history[0]` has tool calls"),
        ({"history": [{"role": "user", "content": [{"type": "image_url"}]}]}, "part 0 of `history[0]` is 'image_url'"),
        ({"history": [{"role": "user"}]}, "`history[0]` has no `content`"),
        ({"history": [("user", {"a": 1})]}, "`history[0]`: `text` takes text, not a dict"),
        ({"history": ["Hi"]}, "`history[0]` must be a (role, text) pair"),
        ({"history": HELLO}, "`history` takes a list"),
        ({"history": "Hello"}, "`history` takes a list"),
        ({"labels": {"paid": True}}, "`labels['paid']` takes text, not True"),
        ({"labels": {"customer": None}}, "`labels['customer']` takes text, not None"),
        ({"labels": {"share": float("nan")}}, "`labels['share']` takes text, not nan"),
        ({"labels": ["a"]}, "`labels` takes a dict, not a list"),
        ({"variables": {"user": {"name": "Ann"}}}, "`variables['user']` takes text, not a dict"),
        ({"goal": [HELLO]}, "`goal` takes text, not a list"),
        ({"goal": "\udc80"}, "`goal` takes text that UTF-8 can encode"),
        ({"criteria": ["Fine.", None]}, "`criteria[1]` takes text, not None"),
        ({"criteria": 3}, "`criteria` takes a list"),
        ({"checks": [["npm", "test"]]}, "`checks[0]` takes a Check, not a list"),
        ({"workspace_roots": [None]}, "`workspace_roots[0]` takes text"),
        ({"review": "yes"}, "`review` takes True or False"),
        ({"risk": ["low"]}, "`risk` is one of low, medium, high"),
        ({"budget": 5}, "`budget` takes a Budget, not 5"),
        ({"budget": {"max_tokens": -1}}, "`budget.max_tokens` takes a whole number from 0"),
        ({"budget": {"tokens": 1}}, "`budget` has no `tokens`"),
        ({"policy": "strict"}, "`policy` takes a Policy"),
        ({"inputs": ["a"]}, "`inputs` takes a dict"),
        ({"inputs": {"x": object()}}, "`inputs['x']`"),
        ({"traceparent": 5}, "`traceparent` takes text"),
    ],
)
def test_a_mistake_names_its_argument(client, options, complaint):
    with pytest.raises((TypeError, ValueError)) as raised:
        client.spawn(**{"goal": "Count."} | options)
    assert complaint in str(raised.value)


def test_other_calls_name_their_arguments_too(client):
    with pytest.raises(TypeError, match="`labels` takes a dict"):
        client.conversation("c").send("Count.", labels=["a"])
    with pytest.raises(TypeError, match="`thread_id` takes text, not a Thread"):
        client.cancel(client.spawn("Count."))

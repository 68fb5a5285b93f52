"""Answers as instances of the caller's own types."""

import json
import uuid
from datetime import date

import pytest
from pydantic import BaseModel, ValidationError, field_validator
from support import calls, write_config

import tenter
from tenter.testing import Server


class Item(BaseModel):
    name: str


class Ticket(BaseModel, strict=True):
    due: date
    items: list[Item]


TICKET = {"due": "2030-01-02", "items": [{"name": "lamp"}]}
AGENTS = {
    "front": {"kind": "supervisor", "backend": "tools", "sub_agents": ["expert"], "handoffs": ["expert"]},
    "expert": {"kind": "llm"},
}
REPLIES = [
    {"path": "expert", "when": "numbers", "json": [1, 2]},
    {"path": "expert", "when": "nonsense", "fail": {"status": 400, "message": "no"}},
    {"path": "expert", "json": TICKET},
    {"path": "front", "text": "Passing you on.", **calls("handoff", agent="expert")},
    {"path": "front/expert", "turn": 1, "json": {"due": "2030-01-02"}},
    {"path": "front/expert", "json": TICKET},
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(write_config(tmp_path_factory.mktemp("config"), AGENTS), replies=REPLIES) as server:
        yield server


@pytest.fixture
def client(server, connect):
    return connect(server.url)


def test_a_spawn_sends_the_schema_and_reads_the_answer(client):
    thread = client.spawn("File it.", profile="expert", output_type=Ticket)
    assert json.loads(next(thread).spawned.output_schema) == Ticket.model_json_schema()
    assert thread.result().output == Ticket(due=date(2030, 1, 2), items=[Item(name="lamp")])
    assert thread.cancel().output == thread.result().output
    assert client.spawn("Give numbers.", profile="expert", output_type=tuple[int, ...]).result().output == (1, 2)


def test_a_reply_streams_only_the_final_answer(client):
    reply = client.conversation(str(uuid.uuid4())).send("File it.", output_type=Ticket)
    assert [json.loads(text) for text in reply] == [TICKET]
    assert (reply.result().output.items, reply.result().usage.llm_calls) == ([Item(name="lamp")], 3)


def test_a_failed_run_has_no_output(client):
    result = client.spawn("Talk nonsense.", profile="expert", output_type=Ticket).result()
    assert (result.outcome, result.output) == ("failed", None)


def test_a_validator_that_refuses_a_good_answer_raises(client):
    class Picky(Ticket):
        @field_validator("items")
        @classmethod
        def refuse(cls, items):
            raise ValueError("not today")

    with pytest.raises(ValidationError, match="not today"):
        client.spawn("File it.", profile="expert", output_type=Picky).result()


def test_a_bare_schema_gives_json(client):
    assert client.spawn("File it.", profile="expert", output_schema={"type": "object"}).result().output == TICKET
    with pytest.raises(tenter.InvalidArgument) as refused:
        client.spawn("File it.", output_schema={"type": "thing"})
    assert refused.value.field == "output_schema"
    with pytest.raises(ValueError, match="not both"):
        client.spawn("File it.", output_schema={}, output_type=Ticket)

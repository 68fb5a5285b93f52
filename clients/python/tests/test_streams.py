"""Streams that a real server does not give on demand, from a stand-in."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tenter.v1.agent_service_pb2 import GetPromptResponse
from tenter.v1.agent_service_pb2_grpc import add_AgentServiceServicer_to_server
from tenter.v1.event_pb2 import Delta, Event, Heartbeat, Update


class StandIn:
    prompts = 0
    spawns = 0

    def __getattr__(self, method):
        return lambda request, context: context.abort(grpc.StatusCode.UNIMPLEMENTED, method)

    def GetPrompt(self, request, context):
        self.prompts += 1
        yield GetPromptResponse(json='{"model": "m", ')
        if self.prompts == 1:
            context.abort(grpc.StatusCode.UNAVAILABLE, "going away")
        yield GetPromptResponse(json='"messages": []}')

    def Spawn(self, request, context):
        yield Update(event=Event(seq=1, thread_id="run", spawned={}))
        self.spawns += 1
        if self.spawns == 1:
            yield Update(delta=Delta(call=1, attempt=1, text="Één "))
            context.abort(grpc.StatusCode.UNAVAILABLE, "going away")
        yield Update(delta=Delta(call=1, attempt=1, text="Één twéé"))
        yield Update(delta=Delta(call=1, attempt=2, text="Één"))
        yield Update(event=Event(seq=2, thread_id="run", ended={}))

    def Watch(self, request, context):
        yield Update(heartbeat=Heartbeat(parked_reason="It cannot be replayed."))
        yield Update(event=Event(seq=1, thread_id=request.thread_id, ended={}))


@pytest.fixture
def client(connect):
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool)
        add_AgentServiceServicer_to_server(StandIn(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield connect(f"http://127.0.0.1:{port}")
        server.stop(None).wait()


def test_a_prompt_that_breaks_off_is_read_again_from_its_start(client):
    assert client.get_prompt("run", 3) == {"model": "m", "messages": []}


def test_deltas_repeat_no_text_of_their_attempt(client):
    thread = client.spawn("Go.", deltas=True, cancel_on_disconnect=True)
    deltas = [(one.attempt, one.offset, one.text) for one in thread if isinstance(one, Delta)]
    assert deltas == [(1, 0, "Één "), (1, 6, "twéé"), (2, 0, "Één")]


def test_a_watch_waits_through_the_heartbeats_of_a_parked_run(client):
    assert [event.seq for event in client.watch("run")] == [1]

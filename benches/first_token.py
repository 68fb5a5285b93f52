"""The delay that Tenter adds before a first token, while 1,000 other agents are in mid-answer.

    cargo build --release && clients/python/.venv/bin/python benches/first_token.py [TENTER...]

The delay is the time from the call of Spawn until the request reaches the model, plus the time from the model's first
token until the caller has it. The Python client's own time is part of both. Each of the other agents gets a token a
second, which its own caller reads. A synced write to the same disk is timed between each two Spawns.
The Spawn has a goal and nothing else, so it waits for one commit.
"""

import argparse
import asyncio
import gc
import multiprocessing
import os
import statistics
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import grpc
from sessions import TENTER, Json, Mock, mock_model, wait_for, write_all
from stores import Server, fresh_store, serving
from tenter.v1 import agent_service_pb2 as api
from tenter.v1 import agent_service_pb2_grpc as stubs
from tenter.v1 import types_pb2 as types
from timed_model import timed_model

WARM_UP = 20
# About what a run's first commit writes.
SYNCED_BYTES = 64 << 10


@dataclass
class Model:
    """It holds the end of its answer back, so that storing that does not compete with the first token."""

    answered_in: float = 0
    may_end: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))

    def answer(self, _: bytes) -> Iterator[Json]:
        arrived = time.perf_counter()
        # A real model never answers at once, and the server must wake up for the token.
        time.sleep(0.005)
        self.answered_in = time.perf_counter() - arrived
        yield {"content": "Hello."}
        self.may_end.acquire()


def keep_agents_live(address: str, count: int) -> None:
    """Runs in a process of its own, so that reading these streams holds up no measured call."""

    async def follow(server: Server, number: int) -> None:
        await asyncio.sleep(number * 0.003)
        async for _ in server.spawn("other", deltas=True, cancel_on_disconnect=True):
            pass

    async def follow_all() -> None:
        server = Server(0, stubs.AgentServiceStub(grpc.aio.insecure_channel(address)), address)
        await asyncio.gather(*(follow(server, number) for number in range(count)))

    gc.disable()
    asyncio.run(follow_all())


def synced_write(file: int) -> float:
    began = time.perf_counter()
    os.pwrite(file, bytes(SYNCED_BYTES), 0)
    os.fdatasync(file)
    return time.perf_counter() - began


def added_delay(stub: stubs.AgentServiceStub, model: Model) -> float:
    request = api.SpawnRequest(profile="timed", assignment=types.Assignment(goal="Go."), deltas=True)
    began = time.perf_counter()
    updates = stub.Spawn(request)
    next(update for update in updates if update.HasField("delta"))
    delay = time.perf_counter() - began - model.answered_in
    model.may_end.release()
    *_, last = updates
    if last.event.ended.result.outcome != types.OUTCOME_OK:
        raise RuntimeError(f"a run did not end well: {last}")
    return delay


def config(timed_url: str, mock: Mock) -> dict[str, str]:
    models = f"{{timed: {{base_url: '{timed_url}'}}, hold: {{base_url: '{mock.url}'}}}}"
    return {
        "fabric.md": f"---\nllm: {{models: {models}}}\nlimits: {{model_calls: 20000, watchers: 20000}}\n---\n",
        "agents/timed/AGENT.md": "---\nkind: llm\nmodel: timed\n---\nAnswer.",
        "agents/other/AGENT.md": "---\nkind: llm\nmodel: hold\n---\nAnswer.",
    }


async def measure(binary: str, agents: int, spawns: int) -> tuple[list[float], list[float]]:
    """The added delays and the synced writes, in seconds."""
    model = Model()
    delays, writes = [], []
    with mock_model(gap_ms=1000) as mock, timed_model(model.answer) as url, fresh_store(None) as store:
        write_all(store.home, config(url, mock))
        async with serving(binary, store) as server:
            others = multiprocessing.get_context("spawn").Process(
                target=keep_agents_live, args=(server.address, agents), daemon=True
            )
            others.start()
            if not wait_for(lambda: mock.stats()["open_streams"] == agents, 60):
                raise TimeoutError(f"the other agents did not start: {mock.stats()}")
            with grpc.insecure_channel(server.address) as channel, open(store.home / "synced", "wb") as file:
                stub = stubs.AgentServiceStub(channel)
                for _ in range(WARM_UP + spawns):
                    delays.append(added_delay(stub, model))
                    time.sleep(0.002)
                    writes.append(synced_write(file.fileno()))
                    time.sleep(0.002)
            others.kill()
    return delays[WARM_UP:], writes[WARM_UP:]


def cells(seconds: list[float]) -> str:
    percentiles = statistics.quantiles(seconds, n=100)
    return f"{percentiles[49] * 1000:.2f} | {percentiles[98] * 1000:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binaries", nargs="*", default=[TENTER], type=os.path.abspath)
    parser.add_argument("--agents", type=int, default=1000)
    parser.add_argument("--spawns", type=int, default=2000)
    args = parser.parse_args()
    gc.disable()
    print("| | Added delay, median ms | 99th percentile | A synced write, median ms | 99th percentile |")
    print("|---" * 5 + "|")
    for binary in args.binaries:
        delays, writes = asyncio.run(measure(binary, args.agents, args.spawns))
        print(f"| {binary} | {cells(delays)} | {cells(writes)} |", flush=True)


if __name__ == "__main__":
    main()

"""What runs cost while they sleep, how soon a server with many of them starts, and what it costs to wake one.

    cargo build --release && clients/python/.venv/bin/python benches/sleeping.py [TENTER] [--database [URL]]

Each run makes a model call, waits for the approval of a tool call, and then makes another. The model is a script.
"""

import asyncio
import json
import random
import statistics
import time
from collections.abc import Awaitable, Callable

from sessions import cpu_ms, status_kib, write_all
from stores import (
    Server,
    Store,
    database_server,
    fresh_store,
    in_lanes,
    parser_for,
    serving,
    to_its_approval,
    to_its_end,
    until_asleep,
)
from tenter.v1 import agent_service_pb2 as api
from tenter.v1 import policy_pb2 as policies
from tenter.v1 import types_pb2 as types

AT_ONCE = 32
WARM_UP_RUNS = 200
ROUNDS = 5
# The allocator gives freed memory back to the system some seconds later.
SETTLE_S = 15
INPUTS = {"text": types.Value(text="A line to read.")}
READER = "---\nkind: llm\nuse: [read_value]\n---\nRead."
REPLIES = [
    {"path": "reader", "turn": 1, "tool_calls": [{"name": "read_value", "arguments": {"key": "text"}}]},
    {"path": "*", "text": "Done."},
]
CONFIG = {
    "fabric.md": "---\nroot: reader\nllm: {script: script.yaml}\n---\n",
    "agents/reader/AGENT.md": READER,
    "agents/answerer/AGENT.md": READER,
    "script.yaml": json.dumps({"replies": REPLIES}),
}
# A run's id, the id of its approval, and the `seq` of the event that asked for it.
Waiting = tuple[str, str, int]


async def put_to_sleep(server: Server, store: Store, runs: int) -> list[Waiting]:
    waiting = []

    async def spawn(_: int) -> None:
        event = await to_its_approval(server.spawn("reader", inputs=INPUTS, policy=policies.Policy(ask=["read_value"])))
        waiting.append((event.run_id, event.approval_requested.approval_id, event.seq))

    await in_lanes(range(runs), AT_ONCE, spawn)
    await until_asleep(store, runs)
    return waiting


async def wake(server: Server, waiting: Waiting) -> None:
    run_id, approval_id, seq = waiting
    await server.stub.Approve(api.ApproveRequest(approval_id=approval_id, decision=policies.DECISION_ALLOW))
    await to_its_end(server.stub.Watch(api.WatchRequest(thread_id=run_id, after_seq=seq)))


def memory_mib(server: Server) -> tuple[float, float]:
    """Resident, and the part of that which the server allocated. The kernel may take code pages back at any time."""
    return status_kib(server.pid, "VmRSS") / 1024, status_kib(server.pid, "RssAnon") / 1024


def show_memory(when: str, server: Server, before: tuple[float, float]) -> None:
    resident, allocated = memory_mib(server)
    print(f"| {when} | {resident:.1f} | {resident - before[0]:+.1f} | {allocated:.1f} | {allocated - before[1]:+.1f} |")


async def compare_waking(server: Server, waiting: list[Waiting], wakes: int) -> None:
    random.Random(1).shuffle(waiting)
    # No Spawn does exactly what is left of a woken run, so one does a tool call less and one a model call more.
    cases: dict[str, Callable[[], Awaitable[object]]] = {
        "Approve a sleeping run and Watch: a tool call and a model call": lambda: wake(server, waiting.pop()),
        "Spawn: a model call": lambda: to_its_end(server.spawn("answerer", inputs=INPUTS)),
        "Spawn: a tool call and two model calls": lambda: to_its_end(server.spawn("reader", inputs=INPUTS)),
    }
    cpu: dict[str, list[float]] = {name: [] for name in cases}
    latency: dict[str, list[float]] = {name: [] for name in cases}
    in_round = max(min(wakes, len(waiting)) // ROUNDS, 1)
    # The cases take turns, so that a change in the machine's speed falls on all of them.
    for name, work in list(cases.items()) * ROUNDS:
        before = cpu_ms(server.pid)
        for _ in range(in_round):
            began = time.perf_counter()
            await work()
            latency[name].append((time.perf_counter() - began) * 1000)
        cpu[name].append((cpu_ms(server.pid) - before) / in_round)
    print("\n| To the run's end, one at a time | CPU ms | Median ms | 99th percentile ms |\n|---|---|---|---|")
    for name in cases:
        slow = statistics.quantiles(latency[name], n=100, method="inclusive")[-1]
        print(f"| {name} | {statistics.median(cpu[name]):.2f} | {statistics.median(latency[name]):.2f} | {slow:.2f} |")


async def measure(binary: str, store: Store, runs: int, wakes: int) -> None:
    write_all(store.home, CONFIG)
    print("| | Resident MiB | Growth | Allocated MiB | Growth |\n|---|---|---|---|---|")
    async with serving(binary, store) as server:
        for run in await put_to_sleep(server, store, WARM_UP_RUNS):
            await wake(server, run)
        await asyncio.sleep(SETTLE_S)
        before = memory_mib(server)
        show_memory(f"After {WARM_UP_RUNS} runs that slept and ended", server, before)
        waiting = await put_to_sleep(server, store, runs)
        show_memory(f"When the last of {runs:,} runs falls asleep", server, before)
        await asyncio.sleep(SETTLE_S)
        show_memory(f"{SETTLE_S} s later", server, before)
        peak_mib = status_kib(server.pid, "VmHWM") / 1024

    began = time.perf_counter()
    async with serving(binary, store) as server:
        await server.stub.ListPending(api.ListPendingRequest(page_size=1))
        ready_s = time.perf_counter() - began
        await asyncio.sleep(SETTLE_S)
        show_memory(f"{SETTLE_S} s after a restart", server, before)
        # A start that woke them would spoil what follows.
        await until_asleep(store, runs)
        print(f"\nThe peak while they were spawned was {peak_mib:.0f} MiB.")
        print(f"The restarted server answered ListPending {ready_s:.2f} s after its launch.")
        await compare_waking(server, waiting, wakes)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="that sleep")
    parser.add_argument("--wakes", type=int, default=1000, help="how many of them are woken")
    args = parser.parse_args()
    with database_server(args.database) as url, fresh_store(url) as store:
        asyncio.run(measure(args.binary, store, args.runs, args.wakes))


if __name__ == "__main__":
    main()

"""What replicas ask of PostgreSQL for each model call and while idle, and how soon their runs move.

    cargo build --release && clients/python/.venv/bin/python benches/replicas.py [TENTER]

It needs initdb, pg_ctl and psql on PATH, and PostgreSQL's pg_stat_statements. It takes about two minutes.
"""

import asyncio
import json
import random
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import tenter
from sessions import ROOT, write_all

sys.path.insert(0, str(ROOT / "tests/rolling"))

from cluster import Postgres, Replica, postgres, replica

TENTER = sys.argv[1] if len(sys.argv) > 1 else str(ROOT / "target/release/tenter")
TURNS = 10
RUNS = 96
AT_ONCE = 32
IDLE_RUNS = 4000
IDLE_S = 5
MOVED_RUNS = 100
ROUNDS = 3
# No checkpoint falls into a measurement, so its WAL has no images of whole pages.
SETTINGS = "shared_preload_libraries = pg_stat_statements\ncheckpoint_timeout = 1h"


@dataclass
class Cluster:
    database: Postgres
    replicas: list[Replica]
    clients: list[tenter.AsyncClient]

    def client(self, turn: int) -> tenter.AsyncClient:
        return self.clients[turn % len(self.clients)]


def kilobyte(seed: int) -> str:
    return random.Random(seed).randbytes(500).hex()


def write_config(folder: Path) -> None:
    """`looper` makes TURNS model calls with a tool call between each two, and `stalled` never gets its answer."""
    read = [{"name": "read_value", "arguments": {"key": "text"}}]
    replies = [
        {"path": "looper", "turn": TURNS, "text": kilobyte(1)},
        {"path": "looper", "text": kilobyte(2), "tool_calls": read},
        {"path": "stalled", "text": "Too late.", "pause_ms": 500_000},
    ]
    files = {
        "fabric.md": "---\nroot: looper\nllm: {script: script.yaml}\n---\n",
        "agents/looper/AGENT.md": "---\nkind: llm\nuse: [read_value]\n---\nRead.",
        "agents/stalled/AGENT.md": "---\nkind: llm\n---\nWait.",
        "script.yaml": json.dumps({"replies": replies}),
    }
    write_all(folder, files)


@asynccontextmanager
async def cluster_of(size: int) -> AsyncIterator[Cluster]:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_config(folder / "config")
        database = stack.enter_context(postgres(SETTINGS))
        database.sql("CREATE EXTENSION pg_stat_statements")
        replicas = [
            stack.enter_context(replica(TENTER, folder / "config", folder / "data", database)) for _ in range(size)
        ]
        clients = [await stack.enter_async_context(tenter.AsyncClient(one.url)) for one in replicas]
        yield Cluster(database, replicas, clients)


async def repeat(times: int, at_once: int, work: Callable[[int], Awaitable[None]]) -> None:
    turns = iter(range(times))

    async def lane() -> None:
        for turn in turns:
            await work(turn)

    await asyncio.gather(*(lane() for _ in range(at_once)))


async def next_event(thread: tenter.AsyncThread, kind: str) -> tenter.Event:
    async with thread:
        async for update in thread:
            if isinstance(update, tenter.Event) and update.WhichOneof("kind") == kind:
                return update
    raise RuntimeError(f"{thread} ended with no {kind}")


def statements(database: Postgres, of_leases: bool) -> tuple[int, int, float]:
    """The count, the pages touched and the milliseconds of the replicas' statements since the last reset."""
    [(count, pages, ms)] = database.sql(
        f"""SELECT sum(calls), sum(shared_blks_hit + shared_blks_read), sum(total_exec_time) FROM pg_stat_statements
        WHERE query LIKE '%tenter\\_%' AND query NOT LIKE '%pg\\_stat\\_statements%'
            AND (query ~ '^(UPDATE tenter_replicas|WITH dead)') = {of_leases}"""
    )
    return int(count or 0), int(pages or 0), float(ms or 0)


def bytes_written(database: Postgres) -> tuple[int, int]:
    """To the WAL, and in tables and indexes."""
    [(wal, stored)] = database.sql(
        "SELECT pg_current_wal_insert_lsn() - '0/0', sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    )
    return int(wal), int(stored)


async def per_call(cluster: Cluster, at_once: int) -> str:
    async def run(turn: int) -> None:
        # The worst that a balancer can do: the run is followed through a replica that does not own it.
        async with await cluster.client(turn).spawn("Read", inputs={"text": kilobyte(3)}) as spawned:
            result = await cluster.client(turn + 1).watch(spawned.id).result()
        assert result.ok and result.usage.llm_calls == TURNS, result

    database, calls = cluster.database, RUNS * TURNS
    database.sql("SELECT pg_stat_statements_reset()")
    before = bytes_written(database)
    await repeat(RUNS, at_once, run)
    wal, stored = ((now - then) / calls / 1000 for now, then in zip(bytes_written(database), before, strict=True))
    count, pages, ms = (total / calls for total in statements(database, of_leases=False))
    return f"{count:.2f} | {pages:.0f} | {ms:.2f} | {wal:.1f} | {stored:.1f}"


async def while_idle(database: Postgres) -> str:
    database.sql("SELECT pg_stat_statements_reset()")
    began = time.monotonic()
    await asyncio.sleep(IDLE_S)
    leases, others = statements(database, of_leases=True), statements(database, of_leases=False)
    took = time.monotonic() - began
    return f"{(leases[0] + others[0]) / took:.1f} | {(leases[1] + others[1]) / took:.0f}"


async def database_work(size: int, idle_runs: int) -> None:
    async with cluster_of(size) as cluster:

        async def wait_for_approval(turn: int) -> None:
            thread = await cluster.client(turn).spawn("Read", policy=tenter.Policy(ask=["read_value"]))
            await next_event(thread, "approval_requested")

        await repeat(idle_runs, AT_ONCE, wait_for_approval)
        while cluster.database.sql("SELECT count(*) FROM tenter_runs WHERE wake_at IS NULL") != [["0"]]:
            await asyncio.sleep(0.5)
        idle = await while_idle(cluster.database)
        for at_once in (1, AT_ONCE):
            print(f"| {size} | {idle_runs} | {at_once} | {await per_call(cluster, at_once)} | {idle} |", flush=True)


async def takeover_s(how: signal.Signals) -> float:
    """From the signal until the last of a replica's runs has logged its model call again on the other."""
    async with cluster_of(2) as cluster:
        owner, heir = cluster.clients
        calls = [await next_event(await owner.spawn("Wait", profile="stalled"), "llm_call") for _ in range(MOVED_RUNS)]
        signalled = time.time()
        cluster.replicas[0].stop(how)
        again = [await next_event(heir.watch(call.run_id, after_seq=call.seq), "llm_call") for call in calls]
        return max(call.time.ToNanoseconds() for call in again) / 1e9 - signalled


async def main() -> None:
    print("| Replicas | Idle runs | Runs at once | Statements | Pages | ms | WAL kB | Stored kB", end="")
    print(" | Idle statements/s | Idle pages/s |\n" + "|---" * 10 + "|")
    for size, idle_runs in ((1, 0), (2, 0), (4, 0), (2, IDLE_RUNS)):
        await database_work(size, idle_runs)
    for name, how in (("killed", signal.SIGKILL), ("drained", signal.SIGTERM)):
        times = ", ".join([f"{await takeover_s(how):.2f}" for _ in range(ROUNDS)])
        print(f"{MOVED_RUNS} runs of a {name} replica go on after {times} s", flush=True)


if __name__ == "__main__":
    asyncio.run(main())

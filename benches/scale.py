"""Tenter alone, at size. Run it with a Python that has the client, after `cargo build --release`.

crowd     10,000 agents in mid-stream, and how soon a cancel closes one tree's streams
tenfold   CPU and stored bytes for ten times the turns, threads, watchers, input and stored runs
"""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from sessions import ENV, TENTER, Mock, cpu_ms, mock_model, process, read_line, rss_kib, write_all
from tenter.v1 import agent_service_pb2 as api
from tenter.v1 import agent_service_pb2_grpc as stubs
from tenter.v1 import types_pb2 as types

ROUNDS = 5
HEADER = """budget: {max_parallel: 8, max_llm_calls: 100000, max_agent_runs: 10000, max_delegations: 10000}
limits: {model_calls: 20000, watchers: 20000}"""
SUPERVISOR = "kind: supervisor\nbackend: tools\nsub_agents: [worker]\nmodel: "
WRITER, HOLDER, QUIET = "kind: llm\nmodel: fanout", "kind: llm\nmodel: hold", "kind: function\nfunction: describe"


@dataclass
class Server:
    pid: int
    stub: Any
    mock: Mock
    home: Path

    def spawn(self, profile: str = "parent", goal: str = "Go.", **fields: Any) -> Any:
        return self.stub.Spawn(api.SpawnRequest(profile=profile, assignment=types.Assignment(goal=goal), **fields))

    async def run(self, profile: str = "parent", **fields: Any) -> None:
        last = await finish(self.spawn(profile, **fields))
        if last.event.ended.result.outcome != types.OUTCOME_OK:
            raise RuntimeError(last)

    async def runs(self, count: int, profile: str = "parent") -> None:
        async def lane() -> None:
            for _ in range(count // 20):
                await self.run(profile)

        await asyncio.gather(*(lane() for _ in range(20)))


async def finish(stream: Any) -> Any:
    last = None
    while (update := await stream.read()) is not grpc.aio.EOF:
        last = update
    return last


def serving(home: Path, parent_model: str, worker: str) -> AbstractAsyncContextManager[Server]:
    files = {"fabric.md": HEADER, "agents/parent/AGENT.md": SUPERVISOR + parent_model, "agents/worker/AGENT.md": worker}
    return serving_config(home, files)


@asynccontextmanager
async def serving_config(home: Path, files: dict[str, str]) -> AsyncIterator[Server]:
    """`files` holds the frontmatter of each file of the config."""
    write_all(home, {name: f"---\n{fields}\n---\nWork." for name, fields in files.items()})
    with mock_model() as mock:
        argv = [TENTER, "serve", ".", "--listen", "127.0.0.1:0", "--llm-url", mock.url]
        with process(argv, cwd=home, env={**ENV, "TENTER_LOG": "warn"}) as server:
            async with grpc.aio.insecure_channel(read_line(server).split()[-1]) as channel:
                yield Server(server.pid, stubs.AgentServiceStub(channel), mock, home)
            # It leaves the whole store in one file.
            server.terminate()
            server.wait()


async def crowd(home: Path) -> None:
    async with serving(home, "fanout", HOLDER) as server:

        async def tree() -> tuple[str, Any]:
            stream, streaming = server.spawn(deltas=True), set[str]()
            run_id = (await stream.read()).event.run_id
            while len(streaming) < 8:
                streaming |= {(await stream.read()).delta.path} - {""}
            return run_id, stream

        trees = [one for _ in range(25) for one in await asyncio.gather(*(tree() for _ in range(50)))]
        print(f"{server.mock.stats()['open_streams']} streams, {rss_kib(server.pid) // 1024} MiB")
        times = []
        for run_id, _ in trees[::60]:
            await asyncio.sleep(0.1)
            before, sent = server.mock.stats()["open_streams"], time.monotonic()
            await finish(server.stub.Cancel(api.CancelRequest(thread_id=run_id)))
            await asyncio.sleep(0.1)
            after = server.mock.stats()
            if after["open_streams"] != before - 8:
                raise RuntimeError(f"streams stayed open: {after}")
            times.append((after["last_disconnect"] - sent) * 1000)
        print(f"cancel: median {statistics.median(times):.1f} ms, most {max(times):.1f} ms")
        await asyncio.gather(*(finish(server.stub.Cancel(api.CancelRequest(thread_id=run_id))) for run_id, _ in trees))


async def threads(server: Server, count: int) -> None:
    stream = server.spawn()
    while not (event := (await stream.read()).event).HasField("llm_call"):
        pass
    for _ in range(count // 20):
        await asyncio.gather(*(server.run("worker", parent_thread_id=event.run_id) for _ in range(20)))
    await finish(server.stub.Cancel(api.CancelRequest(thread_id=event.run_id)))


async def watchers(server: Server, count: int) -> None:
    stream = server.spawn()
    run_id = (await stream.read()).event.run_id
    streams = [server.stub.Watch(api.WatchRequest(thread_id=run_id, deltas=True)) for _ in range(count)]
    await asyncio.gather(*(one.read() for one in streams))
    for _ in range(10):
        await server.run("worker", parent_thread_id=run_id)
    await finish(server.stub.Cancel(api.CancelRequest(thread_id=run_id)))
    await asyncio.gather(*map(finish, streams))


async def table(server: Server, rows: int) -> None:
    data = ("n,name\n" + "".join(f"{row},row {row}\n" for row in range(rows))).encode()
    await server.run("worker", inputs={"t": types.Value(table=types.Table(format=types.TABLE_FORMAT_CSV, data=data))})


async def tenfold(home: Path) -> None:
    def text(server: Server, size: int) -> Awaitable[None]:
        return server.run("worker", inputs={"t": types.Value(text="word " * (size // 5))})

    cases: dict[str, tuple[int, str, str, Callable[[Server, int], Awaitable[None]]]] = {
        "turns": (30, "turns-{}", QUIET, lambda server, _: server.run()),
        "threads": (900, "hold", WRITER, threads),
        "watchers": (200, "hold", WRITER, watchers),
        "bytes of text": (6_000_000, "hold", QUIET, text),
        "table rows": (50_000, "hold", QUIET, table),
        "stored runs": (2000, "hold", WRITER, lambda server, count: server.runs(count, "worker")),
    }
    for name, (usual, model, worker, work) in cases.items():
        samples: dict[int, list[tuple[float, float, float]]] = {usual: [], usual * 10: []}
        for i, size in enumerate(list(samples) * ROUNDS):
            folder = home / f"{name}{i}"
            async with serving(folder, model.format(size), worker) as server:
                before = cpu_ms(server.pid)
                await work(server, size)
                cpu = cpu_ms(server.pid) - before
            async with serving(folder, model.format(size), worker) as server:
                samples[size].append((cpu, (folder / ".tenter/tenter.db").stat().st_size, cpu_ms(server.pid)))
        figures = [map(statistics.median, zip(*seen, strict=True)) for seen in samples.values()]
        cpu, stored, start = (more / less for less, more in zip(*figures, strict=True))
        print(f"{usual} {name} times 10: CPU x{cpu:.1f}, stored x{stored:.1f}, the next start-up x{start:.1f}")


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (crowd, tenfold)}
    for chosen in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(benchmarks[chosen](Path(scratch)))

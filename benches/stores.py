"""A server on a fresh store of either kind, and SQL on that store, for the benchmarks that measure both."""

import argparse
import asyncio
import os
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from sessions import ENV, ROOT, TENTER, process, read_line
from tenter.v1 import agent_service_pb2 as api
from tenter.v1 import agent_service_pb2_grpc as stubs
from tenter.v1 import types_pb2 as types

sys.path.insert(0, str(ROOT / "tests/rolling"))

from cluster import postgres

PRIVATE = "private"
Metadata = tuple[tuple[str, str], ...]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", nargs="?", default=TENTER, type=os.path.abspath)
    parser.add_argument(
        "--database",
        nargs="?",
        const=PRIVATE,
        metavar="URL",
        help="use PostgreSQL: databases that are made and dropped on that server, or with no URL a private one",
    )
    return parser


def psql(url: str, statement: str) -> str:
    return subprocess.check_output(["psql", url, "-XqAt", "-c", statement], text=True)


@contextmanager
def database_server(database: str | None) -> Iterator[str | None]:
    """The URL that `--database` stands for. `None` is SQLite."""
    if database != PRIVATE:
        yield database
        return
    with postgres("max_wal_size = 4GB") as private:
        yield private.url


@dataclass
class Store:
    """`home` holds the config and the data folder."""

    home: Path
    url: str | None

    @property
    def file(self) -> Path:
        return self.home / ".tenter/tenter.db"

    def table(self, name: str) -> str:
        return f"tenter_{name}" if self.url else name

    def number(self, query: str) -> int:
        if self.url:
            return int(psql(self.url, query))
        with closing(sqlite3.connect(self.file)) as database:
            return int(database.execute(query).fetchone()[0])


@contextmanager
def fresh_store(server_url: str | None) -> Iterator[Store]:
    with ExitStack() as stack:
        home, url = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        if server_url:
            name = f"tenter_bench_{uuid.uuid4().hex}"
            psql(server_url, f"CREATE DATABASE {name}")
            stack.callback(psql, server_url, f"DROP DATABASE {name} WITH (FORCE)")
            url = urlsplit(server_url)._replace(path=f"/{name}").geturl()
        yield Store(home, url)


@dataclass
class Server:
    pid: int
    stub: Any
    address: str

    def spawn(self, profile: str, metadata: Metadata = (), **fields: Any) -> Any:
        request = api.SpawnRequest(profile=profile, assignment=types.Assignment(goal="Go."), **fields)
        return self.stub.Spawn(request, metadata=metadata)


@asynccontextmanager
async def serving(binary: str, store: Store, *options: str) -> AsyncIterator[Server]:
    argv = [binary, "serve", ".", "--listen", "127.0.0.1:0", *options]
    if store.url:
        argv += ["--database", store.url]
    with process(argv, cwd=store.home, env={**ENV, "TENTER_LOG": "warn"}) as server:
        address = read_line(server).split()[-1]
        async with grpc.aio.insecure_channel(address) as channel:
            yield Server(server.pid, stubs.AgentServiceStub(channel), address)
        server.terminate()
        if server.wait() != 0:
            raise RuntimeError(f"{binary} did not stop cleanly")


async def to_its_end(stream: Any) -> Any:
    """Reads a run's stream, and returns its last event."""
    events = [update.event async for update in stream if update.HasField("event")]
    if events[-1].ended.result.outcome != types.OUTCOME_OK:
        raise RuntimeError(f"a run did not end well: {events[-1]}")
    return events[-1]


async def to_its_approval(stream: Any) -> Any:
    """Reads a run's stream until it asks for an approval, leaves it, and returns that event."""
    while (update := await stream.read()) is not grpc.aio.EOF:
        if update.event.HasField("approval_requested"):
            stream.cancel()
            return update.event
    raise RuntimeError("a run ended without asking for an approval")


async def until_asleep(store: Store, runs: int) -> None:
    query = f"SELECT count(*) FROM {store.table('runs')} WHERE wake_at IS NOT NULL"
    for _ in range(240):
        if (asleep := store.number(query)) == runs:
            return
        await asyncio.sleep(0.5)
    raise TimeoutError(f"{asleep} of {runs} runs sleep")


async def in_lanes(turns: Iterable[int], lanes: int, work: Callable[[int], Awaitable[object]]) -> None:
    left = iter(turns)

    async def lane() -> None:
        for turn in left:
            await work(turn)

    await asyncio.gather(*(lane() for _ in range(lanes)))

"""The server's peak memory and CPU for large inputs, files and unread streams, and for ten times as much.

    cargo build --release && clients/python/.venv/bin/python benches/memory.py [TENTER]

Each row is a fresh server with default limits, which dies if it takes 1 GiB. The commands' own use is not counted.
"""

import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import grpc
from sessions import ENV, ROOT, Json, cpu_ms, process, read_line, status_kib, write_all
from tenter.errors import from_rpc
from tenter.v1 import acceptance_pb2 as acceptance
from tenter.v1 import agent_service_pb2 as api
from tenter.v1 import agent_service_pb2_grpc as stubs
from tenter.v1 import event_pb2 as events
from tenter.v1 import types_pb2 as types

TENTER = str(Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else ROOT / "target/release/tenter")
MIB = 1 << 20
CAP = 1024 * MIB
VALUE_BYTES = 64 * MIB
READ_BYTES = 16 * MIB
ANSWERS, ANSWER_BYTES = 20, 200_000
TIMEOUT_S = 120
# By default gRPC shares one connection among channels, and widens its window to read ahead.
UNREAD = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 65_535)]
CONFIG = {
    "fabric.md": "---\nllm: {script: script.yaml}\nworkspaces: {repo: {path: repo}}\n---\n",
    "agents/plain/AGENT.md": "---\nkind: llm\n---\nAnswer.",
    "agents/coder/AGENT.md": "---\nkind: llm\nuse: [read_file, shell]\n---\nWork.",
    "agents/lead/AGENT.md": "---\nkind: supervisor\nbackend: tools\nsub_agents: [plain]\n---\nLead.",
    "repo/a.txt": "one\n",
}


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RuntimeError(otherwise)


@dataclass
class Figures:
    peak_mib: float = 0
    above_idle_mib: float = 0
    cpu_s: float = 0
    elapsed_s: float = 0


@dataclass
class Server:
    pid: int
    address: str
    stub: Any
    home: Path

    async def run(self, profile: str, checks: tuple[str, ...] = (), **fields: Any) -> list[events.Event]:
        assignment = types.Assignment(goal="Go.", checks=[acceptance.Check(command=check) for check in checks])
        log = await events_of(self.stub.Spawn(api.SpawnRequest(profile=profile, assignment=assignment, **fields)))
        result = log[-1].ended.result
        require(result.outcome == types.OUTCOME_OK, f"{types.Outcome.Name(result.outcome)}: {result.error.message}")
        return log

    @contextmanager
    def measuring(self) -> Iterator[Figures]:
        # This resets the peak.
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")
        idle, cpu, began = status_kib(self.pid, "VmRSS"), cpu_ms(self.pid), time.monotonic()
        yield (figures := Figures())
        figures.elapsed_s = time.monotonic() - began
        figures.cpu_s = (cpu_ms(self.pid) - cpu) / 1000
        figures.peak_mib = status_kib(self.pid, "VmHWM") / 1024
        figures.above_idle_mib = figures.peak_mib - idle / 1024


async def events_of(stream: Any) -> list[events.Event]:
    return [update.event async for update in stream if update.HasField("event")]


@asynccontextmanager
async def serving(home: Path, *replies: Json) -> AsyncIterator[Server]:
    """A capped server that has done one run, so that loading its code is not counted."""
    approval = {"path": "**/@review", "json": {"verdict": "approve", "reasons": "It is right."}}
    script = {"replies": [*replies, approval, {"path": "**", "text": "Done."}]}
    write_all(home, {**CONFIG, "script.yaml": json.dumps(script)})
    env = {**ENV, "TENTER_LOG": "warn", "PATH": "/usr/bin:/bin"}
    argv = [TENTER, "serve", ".", "--listen", "127.0.0.1:0"]
    with process(argv, cwd=home, env=env, stderr=subprocess.DEVNULL) as child:
        resource.prlimit(child.pid, resource.RLIMIT_DATA, (CAP, CAP))
        resource.prlimit(child.pid, resource.RLIMIT_CORE, (0, 0))
        address = read_line(child).split()[-1]
        async with grpc.aio.insecure_channel(address) as channel:
            server = Server(child.pid, address, stubs.AgentServiceStub(channel), home)
            try:
                await server.run("plain")
                yield server
            except Exception:
                # Its connections may close a moment before it can be reaped.
                await asyncio.sleep(0.5)
                require(child.poll() is None, f"died, with status {child.returncode}")
                raise


def first_turn(path: str, tool: str, count: int, /, **arguments: str) -> Json:
    return {"path": path, "turn": 1, "tool_calls": [{"name": tool, "arguments": arguments}] * count}


def calls_ok(log: list[events.Event]) -> int:
    return sum(event.tool_result.status == events.TOOL_STATUS_OK for event in log)


def text_of(size: int) -> types.Value:
    return types.Value(text="x" * size)


def json_of(item: str, size: int) -> types.Value:
    return types.Value(json=f"[{','.join([item] * ((size - 1) // (len(item) + 1)))}]".ljust(size))


def csv_of(size: int) -> types.Value:
    """A cell counts as 8 bytes or more against `limits.value_bytes`, so no table of that size has more cells."""
    rows = "".join(f"{1_000_000 + i},{1000 + i % 9000}.25,t{i:06x}\n" for i in range(size // 24 - 2))
    data = "quantity,unit_price,name".ljust(size - len(rows) - 1, "s") + "\n" + rows
    return types.Value(table=types.Table(format=types.TABLE_FORMAT_CSV, data=data.encode()))


def filled(header: str, row_of: Callable[[int], str], size: int, encoding: str = "utf-8") -> types.Value:
    """As many rows as fit into `size` bytes."""
    row_bytes = len((row_of(0) * 2).encode(encoding)) - len(row_of(0).encode(encoding))
    text = header + "".join(map(row_of, range((size - len(header.encode(encoding))) // row_bytes)))
    return types.Value(table=types.Table(format=types.TABLE_FORMAT_CSV, data=text.encode(encoding)))


def exported(encoding: str, size: int) -> types.Value:
    """As a German spreadsheet saves it: with a title, dates, money, quotes and missing values."""

    def row_of(i: int) -> str:
        amount = "None".ljust(12) if i % 50 == 49 else f"1.{i % 1000:03},{i % 100:02} €"
        return f'{i % 28 + 1:02}.{i % 12 + 1:02}.2024;{amount};"Köln; {i:07}";{i % 90 + 10}%\r\n'

    return filled("Umsatz;;;\r\n\r\nTag;Betrag;Ort;Anteil\r\n", row_of, size, encoding)


def one_column(size: int) -> types.Value:
    return filled("code\n", lambda i: f"t{i:07x}\n", size)


def wide(size: int) -> types.Value:
    cells = ",".join(f"{1000 + i % 9000}.25" for i in range(5000)) + "\n"
    return filled(",".join(f"c{i}" for i in range(5000)) + "\n", lambda _: cells, size)


async def served(value_of: Callable[[int], types.Value], home: Path, mib: float) -> Figures:
    value = value_of(int(mib * MIB))
    async with serving(home) as server:
        with server.measuring() as figures:
            log = await server.run("plain", inputs={"a": value})
        require("a" in log[0].spawned.inputs, "the run has no input")
        require(any(event.llm_result.HasField("text") for event in log), "the model did not answer")
        return figures


async def refused(value_of: Callable[[int], types.Value], home: Path, mib: float) -> Figures:
    value = value_of(int(mib * MIB) + 1)
    async with serving(home) as server:
        with server.measuring() as figures:
            try:
                await server.run("plain", inputs={"a": value})
            except grpc.aio.AioRpcError as error:
                if from_rpc(error).reason != "FIELD_TOO_LARGE":
                    raise
            else:
                raise RuntimeError("it was served")
        return figures


async def written(source: str, home: Path, mib: float) -> Figures:
    size = int(mib * MIB)
    async with serving(home, first_turn("coder", "shell", 1, command=f"{source} | head -c {size} > large")) as server:
        with server.measuring() as figures:
            await server.run("coder", checks=("test -s large",), auto_accept=True)
        require((home / "repo/large").stat().st_size == size, "the file was not merged whole")
        return figures


async def reads(home: Path, count: float) -> Figures:
    write_all(home, {"repo/large": "a line of words\n" * (READ_BYTES // 16)})
    async with serving(home, first_turn("coder", "read_file", int(count), path="large")) as server:
        with server.measuring() as figures:
            log = await server.run("coder")
        require(calls_ok(log) == count, f"only {calls_ok(log)} reads succeeded")
        return figures


async def unread(home: Path, count: float) -> Figures:
    delegations = first_turn("lead", "delegate", ANSWERS, agent="plain", goal="Go.")
    answer = {"path": "lead/plain", "text": "x" * ANSWER_BYTES}
    async with serving(home, delegations, answer) as server, AsyncExitStack() as stack:
        log = await server.run("lead")
        require(sum(event.ByteSize() for event in log) > ANSWERS * ANSWER_BYTES, "the log is too short")
        request, streams = api.WatchRequest(thread_id=log[0].run_id), []
        with server.measuring() as figures:
            for _ in range(int(count)):
                channel = await stack.enter_async_context(grpc.aio.insecure_channel(server.address, UNREAD))
                streams.append(stubs.AgentServiceStub(channel).Watch(request))
                await streams[-1].initial_metadata()
            # The server has buffered all that it will when it stops working.
            cpu = 0.0
            while cpu_ms(server.pid) - cpu > 10:
                cpu = cpu_ms(server.pid)
                await asyncio.sleep(0.5)
        # Reading them all would take the client most of a minute.
        whole = 0
        for stream in streams[-10:]:
            try:
                require(await events_of(stream) == log, "a stream did not hold the log")
                whole += 1
            except grpc.aio.AioRpcError as error:
                # The server may end some for room.
                if error.code() != grpc.StatusCode.UNAVAILABLE:
                    raise
        require(whole > 0, "no stream was served")
        return figures


Work = Callable[[Path, float], Awaitable[Figures]]
NUMBERS, OBJECTS = partial(json_of, "1"), partial(json_of, '{"a":1}')
AT_LIMIT: dict[str, Callable[[int], types.Value]] = {"Text": text_of, "JSON": NUMBERS, "CSV": csv_of}
CASES: list[tuple[str, Work, list[float]]] = [
    ("JSON of numbers, {} MiB", partial(served, NUMBERS), [0.6, 6, 60]),
    ("JSON of objects, {} MiB", partial(served, OBJECTS), [0.6, 6, 60]),
    ("CSV, {} MiB", partial(served, csv_of), [6, 60]),
    ("CSV from a spreadsheet, {} MiB", partial(served, partial(exported, "utf-8-sig")), [6, 60]),
    ("The same in UTF-16, {} MiB", partial(served, partial(exported, "utf-16")), [6, 60]),
    ("CSV of one column, {} MiB", partial(served, one_column), [6, 60]),
    ("CSV of 5,000 columns, {} MiB", partial(served, wide), [6, 60]),
    ("A merged file of text, {} MiB", partial(written, "yes a line of text"), [25, 250]),
    ("A merged file of random bytes, {} MiB", partial(written, "cat /dev/urandom"), [25, 250]),
    (f"{{}} reads of {READ_BYTES // MIB} MiB in a turn", reads, [2, 20]),
    ("{} unread streams", unread, [30, 300]),
]
for kind, maker in AT_LIMIT.items():
    CASES.append((f"{kind} at the limit, {{}} MiB", partial(served, maker), [VALUE_BYTES // MIB]))
    CASES.append((f"{kind} of one byte more, refused", partial(refused, maker), [VALUE_BYTES // MIB]))


async def measure(work: Work, size: float) -> Figures | str:
    """The figures, or what went wrong."""
    with tempfile.TemporaryDirectory() as home:
        try:
            return await asyncio.wait_for(work(Path(home), size), TIMEOUT_S)
        except grpc.aio.AioRpcError as error:
            return f"{error.code().name}: {error.details()}"
        except TimeoutError:
            return f"no end in {TIMEOUT_S} s"
        except (RuntimeError, OSError) as error:
            return str(error)


def row(now: Figures | str, before: Figures | str | None) -> list[str]:
    if isinstance(now, str):
        return [" ".join(now.split()), *[""] * 6]
    cells = [f"{now.peak_mib:.0f}", f"{now.above_idle_mib:.1f}", f"{now.cpu_s:.2f}", f"{now.elapsed_s:.2f}"]
    if not isinstance(before, Figures):
        return [*cells, "", "", ""]
    pairs = [(now.peak_mib, before.peak_mib), (now.above_idle_mib, before.above_idle_mib), (now.cpu_s, before.cpu_s)]
    return cells + [f"x{more / less:.1f}" if less > 0 else "" for more, less in pairs]


async def main() -> None:
    print("| Work | Peak MiB | Above idle | CPU s | Elapsed s | Peak, to the row above | Above idle | CPU |")
    print("|---" * 8 + "|")
    for name, work, sizes in CASES:
        before = None
        for size in sizes:
            now = await measure(work, size)
            print(f"| {' | '.join([name.format(size), *row(now, before)])} |", flush=True)
            before = now


if __name__ == "__main__":
    asyncio.run(main())

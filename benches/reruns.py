"""The server's CPU for 1,000 model calls, and for a rerun of them under the same config.

    cargo build --release && clients/python/.venv/bin/python benches/reruns.py

The store is SQLite, and the model is the mock that `compare.py` uses.
"""

import asyncio
import statistics
import tempfile
from pathlib import Path
from typing import Any

from scale import ROUNDS, WRITER, Server, finish, serving
from sessions import cpu_ms
from tenter.v1 import agent_service_pb2 as api
from tenter.v1 import types_pb2 as types

# The parent's model, and how many runs make 1,000 calls with it.
SHAPES = {
    "100 runs of a parent and 8 children": ("fanout", 100),
    "10 runs of 50 children in a row": ("turns-50", 10),
    "One run of 500 children in a row": ("turns-500", 1),
}


async def run_id_of(stream: Any) -> str:
    last = await finish(stream)
    if last.event.ended.result.outcome != types.OUTCOME_OK:
        raise RuntimeError(last)
    return str(last.event.run_id)


async def one_round(server: Server, runs: int) -> tuple[int, float, float]:
    """The calls of the first runs, their CPU, and that of their reruns."""
    calls, cpu = server.mock.stats()["calls"], cpu_ms(server.pid)
    sources = [await run_id_of(server.spawn()) for _ in range(runs)]
    calls_after, cpu_after = server.mock.stats()["calls"], cpu_ms(server.pid)
    for source in sources:
        await run_id_of(server.stub.Rerun(api.RerunRequest(run_id=source)))
    if server.mock.stats()["calls"] != calls_after:
        raise RuntimeError("a rerun asked the model")
    return calls_after - calls, cpu_after - cpu, cpu_ms(server.pid) - cpu_after


async def main() -> None:
    print("| | Model calls | CPU ms, first | Rerun | Ratio |\n|---|---|---|---|---|")
    for name, (model, runs) in SHAPES.items():
        with tempfile.TemporaryDirectory() as home:
            async with serving(Path(home), model, WRITER) as server:
                rounds = [await one_round(server, runs) for _ in range(ROUNDS)]
        calls, first, again = (statistics.median(column) for column in zip(*rounds, strict=True))
        print(f"| {name} | {calls:,} | {first:,.0f} | {again:,.0f} | {again / first:.2f} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())

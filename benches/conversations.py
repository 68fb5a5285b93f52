"""What conversations cost: many that are idle, and one that is long.

    cargo build --release && clients/python/.venv/bin/python benches/conversations.py

The store is SQLite, and the model is the mock that `compare.py` uses.
"""

import argparse
import asyncio
import statistics
import tempfile
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from scale import Server, serving_config
from sessions import cpu_ms, rss_kib
from storage import row_bytes, text

# A message's CPU is the mean of this many near it.
AVERAGED = 20
# Also of this many, which is enough to have its share of the compactions.
WIDE = 250
ROUNDS = 3


def serving(home: Path, window: int) -> AbstractAsyncContextManager[Server]:
    header = f"llm: {{model: fanout, models: {{fanout: {{context_window: {window}}}}}}}"
    return serving_config(home, {"fabric.md": header, "agents/chat/AGENT.md": "kind: llm"})


async def open_conversations(server: Server, numbers: range) -> None:
    left = iter(numbers)

    async def lane() -> None:
        for number in left:
            await server.run("chat", conversation_id=f"c{number}")

    await asyncio.gather(*(lane() for _ in range(50)))


async def idle(home: Path, count: int) -> None:
    print("| Idle conversations | Resident MiB |\n|---|---|")
    async with serving(home, 32_000) as server:
        for numbers in range(count // 10), range(count // 10, count):
            await open_conversations(server, numbers)
            print(f"| {numbers.stop:,} | {rss_kib(server.pid) / 1024:.1f} |", flush=True)
    for folder, name in (home, f"{count:,}"), (home / "empty", "None"):
        async with serving(folder, 32_000) as server:
            await server.run("chat", conversation_id="c0")
            print(f"| {name}, after a start and one message | {rss_kib(server.pid) / 1024:.1f} |", flush=True)


async def converse(window: int, messages: int) -> tuple[list[float], int, int]:
    """The CPU of each message, the number of compactions, and the bytes in rows."""
    with tempfile.TemporaryDirectory() as name:
        async with serving(Path(name), window) as server:
            await open_conversations(server, range(50))
            costs, calls = [], server.mock.stats()["calls"]
            for number in range(messages):
                before = cpu_ms(server.pid)
                await server.run("chat", goal=text(number), conversation_id="long")
                costs.append(cpu_ms(server.pid) - before)
            compactions = server.mock.stats()["calls"] - calls - messages
        return costs, compactions, row_bytes(Path(name) / ".tenter/tenter.db")


async def long(windows: list[int]) -> None:
    print("\n| Window | Compactions | CPU ms of message 50 | Of message 1,000 | Ratio ", end="")
    print("| Of the last 250 | Ratio | kB in rows at 100 | At 1,000 | Ratio |\n" + "|---" * 10 + "|")
    for window in windows:
        none, tenth = [(await converse(window, messages))[2] for messages in (0, 100)]
        rounds = [await converse(window, 1000) for _ in range(ROUNDS)]
        early, late, wide = [
            statistics.median(statistics.mean(costs[part]) for costs, _, _ in rounds)
            for part in (slice(50 - AVERAGED // 2, 50 + AVERAGED // 2), slice(-AVERAGED, None), slice(-WIDE, None))
        ]
        _, compactions, whole = rounds[0]
        cpu = f"{early:.2f} | {late:.2f} | {late / early:.2f} | {wide:.2f} | {wide / early:.2f}"
        stored = f"{(tenth - none) / 1000:,.0f} | {(whole - none) / 1000:,.0f} | {(whole - none) / (tenth - none):.1f}"
        print(f"| {window:,} | {compactions} | {cpu} | {stored} |", flush=True)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--idle", type=int, default=100_000, help="how many idle conversations; 0 for none")
    parser.add_argument("--windows", type=int, nargs="*", default=[8_000, 32_000, 128_000], help="in tokens")
    args = parser.parse_args()
    if args.idle:
        with tempfile.TemporaryDirectory() as home:
            await idle(Path(home), args.idle)
    await long(args.windows)


if __name__ == "__main__":
    asyncio.run(main())

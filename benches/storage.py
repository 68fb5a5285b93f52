"""What a long thread stores, and how GetRun's latency grows with the log, for builds of Tenter side by side.

    cargo build --release && clients/python/.venv/bin/python benches/storage.py [TENTER...]

The store is SQLite, and the model is a script.
"""

import argparse
import json
import os
import random
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import tenter
from sessions import ENV, TENTER, process, read_line, write_all

SHORT_EVENTS = 300
# Wide turns make a long log soon. A model call logs two events, and each of these tool calls three.
CALLS_PER_WIDE_TURN = 16
EVENTS_PER_WIDE_TURN = 2 + 3 * CALLS_PER_WIDE_TURN
SAMPLES = 51


def text(seed: int) -> str:
    """200 characters."""
    return random.Random(seed).randbytes(100).hex()


def write_config(home: Path, loops: dict[str, tuple[int, int]]) -> None:
    """Each profile of `loops` takes so many turns, with so many tool calls in all but the last."""
    read = {"name": "read_value", "arguments": {"key": "text"}}
    replies = [
        reply
        for name, (turns, calls) in loops.items()
        for reply in (
            {"path": name, "turn": turns, "text": text(1)},
            {"path": name, "text": text(2), "tool_calls": [read] * calls},
        )
    ]
    header = f"root: {next(iter(loops))}\nllm: {{script: script.yaml}}\nbudget: {{max_llm_calls: 100000}}"
    profiles = {f"agents/{name}/AGENT.md": "---\nkind: llm\nuse: [read_value]\n---\nRead." for name in loops}
    write_all(home, {"fabric.md": f"---\n{header}\n---\n", "script.yaml": json.dumps({"replies": replies}), **profiles})


@contextmanager
def serving(binary: str, home: Path) -> Iterator[tenter.Client]:
    argv = [os.path.abspath(binary), "serve", ".", "--listen", "127.0.0.1:0"]
    with process(argv, cwd=home, env={**ENV, "TENTER_LOG": "warn"}) as server:
        with tenter.Client(f"http://{read_line(server).split()[-1]}", token="") as client:
            yield client
        server.terminate()
        if server.wait() != 0:
            raise RuntimeError(f"{binary} did not stop cleanly")


def run(client: tenter.Client, profile: str, turns: int) -> str:
    thread = client.spawn("Read", profile=profile, inputs={"text": text(3)})
    result = thread.result()
    if not result.ok or result.usage.llm_calls != turns:
        raise RuntimeError(f"expected {turns} turns: {result}")
    return thread.id


def row_bytes(file: Path) -> int:
    """Every column of every table, with a number counted as its digits."""
    with closing(sqlite3.connect(file)) as database:
        columns = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        return sum(
            int(database.execute(f'SELECT total(length(CAST("{column}" AS BLOB))) FROM "{table}"').fetchone()[0])
            for table, column in database.execute(columns).fetchall()
        )


def stored(binary: str, turns: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        write_config(home, {"looper": (turns, 1)})
        with serving(binary, home) as client:
            run(client, "looper", turns)
        folder = sum(file.stat().st_size for file in (home / ".tenter").rglob("*") if file.is_file())
        return {
            f"{turns:,} turns: bytes in the data folder": f"{folder:,}",
            f"{turns:,} turns: bytes in rows": f"{row_bytes(home / '.tenter/tenter.db'):,}",
        }


def get_run_ms(client: tenter.Client, run_id: str) -> float:
    began = time.perf_counter()
    client.get_run(run_id)
    return (time.perf_counter() - began) * 1000


def latencies(binaries: list[str], long_events: int) -> list[dict[str, str]]:
    turns = {"short": SHORT_EVENTS // EVENTS_PER_WIDE_TURN + 1, "long": long_events // EVENTS_PER_WIDE_TURN + 1}
    with ExitStack() as stack:
        servers = []
        for binary in binaries:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            write_config(home, {size: (count, CALLS_PER_WIDE_TURN) for size, count in turns.items()})
            with serving(binary, home) as client:
                runs = {size: run(client, size, count) for size, count in turns.items()}
            # A fresh process has nothing of the runs in memory.
            servers.append((stack.enter_context(serving(binary, home)), runs))

        # The calls take turns, so that a change in the machine's speed falls on all of them.
        samples: dict[str, list[float]] = {run_id: [] for _, runs in servers for run_id in runs.values()}
        for client, runs in servers * SAMPLES:
            for run_id in runs.values():
                samples[run_id].append(get_run_ms(client, run_id))

        columns = []
        for client, runs in servers:
            figures, ms = {}, {size: statistics.median(samples[run_id]) for size, run_id in runs.items()}
            for size, run_id in runs.items():
                figures[f"The {size} run: events"] = f"{client.get_run(run_id).last_seq:,}"
                figures[f"The {size} run: GetRun, median ms"] = f"{ms[size]:.2f}"
            columns.append({**figures, "GetRun, long over short": f"{ms['long'] / ms['short']:.2f}"})
        return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binaries", nargs="*", default=[TENTER])
    parser.add_argument("--turns", type=int, default=1000, help="of the loop whose bytes are counted")
    parser.add_argument("--events", type=int, default=30_000, help="about how many the long run has")
    args = parser.parse_args()

    parts = [stored(binary, args.turns) for binary in args.binaries], latencies(args.binaries, args.events)
    print("| |", " | ".join(args.binaries), "|\n|---" + "|---" * len(args.binaries) + "|")
    for columns in parts:
        for row in columns[0]:
            print("|", row, "|", " | ".join(column[row] for column in columns), "|")


if __name__ == "__main__":
    main()

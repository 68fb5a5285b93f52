"""Runs Tenter and its peers on the same work, and prints a table and a chart.

It builds Tenter and installs the peers first, which takes a while once. PostgreSQL's `initdb` must be on PATH.

With `--binaries` it compares builds of Tenter, beside any `--peers`. They take turns, so that a change in the
machine's speed falls on all of them:

    python3 benches/compare.py --binaries OLD NEW --peers floor tenter --tests burst --repeat 9
"""

import argparse
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import measures
from sessions import PEERS, ROOT, TENTER, Json

sys.path.insert(0, str(ROOT / "tests/rolling"))

from cluster import postgres

INSTALLED = Path(os.environ.get("PEERS_DIR", Path.home() / ".cache/tenter-peers"))
PACE_MS = 5
COLUMNS = {
    "cpu_ms": "CPU ms per call",
    "paced_cpu_ms": "The same, paced",
    "kib": "KiB per agent",
    "idle_mib": "Idle MiB",
    "cancel_ms": "Cancel, ms",
}


def python(environment: str, script: str, *args: str) -> tuple[str, list[str]]:
    return environment, [str(INSTALLED / environment / "bin/python"), str(PEERS / f"peer_{script}.py"), *args]


def rust(name: str) -> tuple[str, list[str]]:
    return name, [str(INSTALLED / name / f"target/release/{name}-peer")]


# What setup.sh installs for each, and its command.
ALL = {
    "floor": rust("floor"),
    "tenter": python("tenter", "tenter", TENTER),
    "tenter_spans": python("tenter", "tenter", TENTER, "--otel"),
    "tenter_sse": python("tenter", "tenter", TENTER, "--sse"),
    "tenter_postgres": python("tenter", "tenter", TENTER, "--database"),
    "rig": rust("rig"),
    "openai_sdk": python("openai_agents", "openai_sdk"),
    "agno": python("agno", "agno"),
    "openai_agents": python("openai_agents", "openai_agents"),
    "langgraph_sqlite": python("langgraph", "langgraph", "checkpoints.db"),
}


def installed(name: str) -> list[str]:
    """The command of a peer, which is installed first if need be."""
    environment, argv = ALL[name]
    if not Path(argv[0]).exists():
        subprocess.run([PEERS / "setup.sh", environment], check=True)
    return argv


def commands(peers: list[str], binaries: list[str]) -> dict[str, list[str]]:
    """The command of each row. Tenter's rows come once for each of `binaries`, if there are any."""
    rows = {}
    for name in peers:
        argv = installed(name)
        if not binaries or TENTER not in argv:
            rows[name] = argv
            continue
        for binary in binaries:
            rows[f"{name} {binary}"] = [os.path.abspath(binary) if word == TENTER else word for word in argv]
    return rows


def measure(name: str, argv: list[str], test: str) -> Json:
    # Enough runs that the fast ones are measured for about as long as the slow ones.
    runs = 300 if name.startswith(("tenter", "floor", "rig")) else 30
    with ExitStack() as stack:
        argv = [*argv, stack.enter_context(postgres()).url] if argv[-1] == "--database" else argv
        if test in ("memory", "cancel"):
            return measures.memory(argv) if test == "memory" else measures.cancel(argv)
        result = measures.fanout(argv, runs, 0) if test == "burst" else measures.fanout(argv, 30, PACE_MS)
    if name.startswith("tenter") and result["deltas_share"] != 1:
        raise RuntimeError(f"{name}: not every delta reached the client: {result}")
    return result if test == "burst" else {"paced_cpu_ms": result["cpu_ms"]}


def report(figures: dict[str, dict[str, float]]) -> None:
    def cell(value: float | None) -> str:
        return "" if value is None else "stays open" if value == float("inf") else f"{value:.3g}"

    print("| |", " | ".join(COLUMNS.values()), "|\n|---" + "|---" * len(COLUMNS) + "|")
    for name, row in figures.items():
        print("|", name, "|", " | ".join(cell(row.get(column)) for column in COLUMNS), "|")
    width = max(map(len, figures))
    for column in ("cpu_ms", "kib"):
        bars = {name: row[column] for name, row in figures.items() if column in row}
        if bars:
            print(f"\n{COLUMNS[column]}")
        for name, value in bars.items():
            print(f"{name:>{width}} {'█' * max(1, round(60 * value / max(bars.values())))} {cell(value)}")


def main() -> None:
    tests = ["burst", "paced", "memory", "cancel"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="+", choices=ALL, help="by default all, or with --binaries only tenter")
    parser.add_argument("--binaries", nargs="+", default=[], help="builds of Tenter to compare")
    parser.add_argument("--released", type=os.path.abspath, help="an earlier release, to get one row of its own")
    parser.add_argument("--tests", nargs="+", choices=tests, default=tests)
    parser.add_argument("--repeat", type=int, default=3, help="fresh processes for each figure, which is their median")
    args = parser.parse_args()
    peers = args.peers or (["tenter"] if args.binaries else list(ALL))
    if args.binaries and not any(TENTER in ALL[name][1] for name in peers):
        parser.error("--binaries needs one of Tenter's rows among --peers")
    if not args.binaries and "TENTER_BIN" not in os.environ:
        subprocess.run(["cargo", "build", "--release"], cwd=ROOT, check=True)
    chosen = commands(peers, args.binaries)
    if args.released:
        chosen |= commands(["tenter"], [args.released])

    samples: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in chosen}
    for test in args.tests * args.repeat:
        for name, argv in chosen.items():
            result = measure(name, argv, test)
            print(name, test, result, file=sys.stderr)
            for column, value in result.items():
                samples[name][column].append(value)
    report({name: {column: statistics.median(seen) for column, seen in row.items()} for name, row in samples.items()})


if __name__ == "__main__":
    main()

"""The server's CPU for each model call, with quotas and without.

    cargo build --release && clients/python/.venv/bin/python benches/quotas.py [TENTER] [--database [URL]]

No quota is ever reached. The model is the mock of the other benchmarks, and PostgreSQL's own work is not counted.
"""

import argparse
import asyncio
import statistics
from contextlib import AsyncExitStack

from sessions import Mock, cpu_ms, mock_model, write_all
from stores import Server, database_server, fresh_store, in_lanes, parser_for, serving, to_its_end

AT_ONCE = 10
# By profile. A parent delegates to 8 workers and answers. A run of one call has the least to spread its admission over.
CALLS_PER_RUN = {"parent": 10, "worker": 1}
HEADER = """root: parent
budget: {max_parallel: 8}
llm:
  model: main
  models:
    main: {name: fanout, prices: {input: 3, output: 15}}
"""
QUOTAS = """quotas:
  - {per: principal, window: day, max_cost_usd: 1000000, max_live_runs: 100000}
  - {per: label.customer, window: month, max_tokens: 2000000000}
"""
PROFILES = {
    "agents/parent/AGENT.md": "---\nkind: supervisor\nbackend: tools\nsub_agents: [worker]\n---\nWork.",
    "agents/worker/AGENT.md": "---\nkind: llm\n---\nWork.",
}


async def cpu_per_call(server: Server, mock: Mock, profile: str, turns: range, customers: int) -> float:
    async def run(turn: int) -> None:
        await to_its_end(server.spawn(profile, labels={"customer": f"customer-{turn % customers}"}))

    calls, cpu = mock.stats()["calls"], cpu_ms(server.pid)
    await in_lanes(turns, AT_ONCE, run)
    cpu, calls = cpu_ms(server.pid) - cpu, mock.stats()["calls"] - calls
    if calls != len(turns) * CALLS_PER_RUN[profile]:
        raise RuntimeError(f"{calls} calls in {len(turns)} runs")
    return float(cpu / calls)


async def row(args: argparse.Namespace, url: str | None, profile: str, customers: int) -> str:
    runs = args.calls // CALLS_PER_RUN[profile]
    async with AsyncExitStack() as stack:
        mock = stack.enter_context(mock_model())
        stores = [stack.enter_context(fresh_store(url)) for _ in range(2)]
        servers = []
        for store, quotas in zip(stores, ("", QUOTAS), strict=True):
            write_all(store.home, {"fabric.md": f"---\n{HEADER}{quotas}---\n", **PROFILES})
            servers.append(await stack.enter_async_context(serving(args.binary, store, "--llm-url", mock.url)))

        samples: list[list[float]] = [[], []]
        # The servers take turns, and turns to go first, so that a change in the machine's speed falls on both.
        for number in range(args.rounds + 1):
            turns = range(number * runs, (number + 1) * runs)
            for which in (number % 2, 1 - number % 2):
                samples[which].append(await cpu_per_call(servers[which], mock, profile, turns, customers))

        counted = stores[1].number(f"SELECT count(DISTINCT value) FROM {stores[1].table('spending')} WHERE tokens > 0")
        if counted < min(customers, runs):
            raise RuntimeError(f"the quotas counted only {counted} customers")
    # The first round is a warm-up.
    plain, limited = (seen[1:] for seen in samples)
    more = sorted(with_quotas / without - 1 for without, with_quotas in zip(plain, limited, strict=True))
    figures = f"{statistics.median(plain):.3f} | {statistics.median(limited):.3f} | {statistics.median(more):+.1%}"
    return f"| {CALLS_PER_RUN[profile]} | {customers:,} | {figures} | {more[0]:+.0%} to {more[-1]:+.0%} |"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--calls", type=int, default=2000, help="in each round")
    parser.add_argument("--customers", type=int, default=1000, help="how many are many; they take turns")
    args = parser.parse_args()
    print("| Calls in a run | Customers | CPU ms per call | With quotas | More, median of the rounds | Range |")
    print("|---" * 6 + "|")
    with database_server(args.database) as url:
        for profile in CALLS_PER_RUN:
            for customers in (1, args.customers):
                print(asyncio.run(row(args, url, profile, customers)), flush=True)


if __name__ == "__main__":
    main()

"""A million model calls in a row from gRPC and HTTP callers, and the server's memory on the way.

    cargo build --release && clients/python/.venv/bin/python benches/soak.py [TENTER] [--database [URL]]

Half the calls are in trees of a parent and 8 children, over gRPC. Four tenths are in the same trees over server-sent
events, and a tenth are the messages of conversations. Every run counts against quotas on its principal and customer.
"""

import argparse
import asyncio
import json
from contextlib import closing
from http.client import HTTPConnection

from quotas import CALLS_PER_RUN, HEADER, PROFILES, QUOTAS
from sessions import mock_model, rss_kib, status_kib, write_all
from stores import Server, database_server, fresh_store, in_lanes, parser_for, serving, to_its_end

CUSTOMERS = 1000
REPORTS = 10
# A conversation makes as many calls as a tree, so each piece of work has this many.
CALLS = CALLS_PER_RUN["parent"]


def labels_of(number: int) -> dict[str, str]:
    return {"customer": f"customer-{number % CUSTOMERS}"}


def tree_over_http(address: str, number: int) -> None:
    request = {"profile": "parent", "assignment": {"goal": "Go."}, "labels": labels_of(number), "deltas": True}
    headers = {"content-type": "application/json", "accept": "text/event-stream"}
    with closing(HTTPConnection(address)) as http:
        http.request("POST", "/tenter.v1.AgentService/Spawn", json.dumps(request), headers)
        *_, ended, _, _ = http.getresponse().read().split(b"\n\n")
    if b"OUTCOME_OK" not in ended:
        raise RuntimeError(f"a run did not end well: {ended!r}")


async def work(server: Server, number: int) -> None:
    if number % 10 < 5:
        await to_its_end(server.spawn("parent", labels=labels_of(number), deltas=True))
    elif number % 10 < 9:
        await asyncio.to_thread(tree_over_http, server.address, number)
    else:
        for _ in range(CALLS):
            await to_its_end(server.spawn("worker", labels=labels_of(number), conversation_id=f"chat-{number}"))


async def soak(args: argparse.Namespace, url: str | None) -> None:
    each = args.calls // REPORTS // CALLS
    print("| Model calls | Resident MiB | Of which allocated |\n|---|---|---|")
    with mock_model() as mock, fresh_store(url) as store:
        write_all(store.home, {"fabric.md": f"---\n{HEADER}{QUOTAS}---\n", **PROFILES})
        async with serving(args.binary, store, "--llm-url", mock.url) as server:
            for report in range(REPORTS):
                await in_lanes(range(report * each, (report + 1) * each), 20, lambda number: work(server, number))
                # The kernel may take code pages back at any time, so what the server allocated is shown apart.
                allocated = status_kib(server.pid, "RssAnon") / 1024
                print(f"| {mock.stats()['calls']:,} | {rss_kib(server.pid) / 1024:.1f} | {allocated:.1f} |", flush=True)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    args = parser.parse_args()
    with database_server(args.database) as url:
        asyncio.run(soak(args, url))


if __name__ == "__main__":
    main()

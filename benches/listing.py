"""How the latency of ListRuns, ListPending and DeleteRun grows with the number of stored runs.

    cargo build --release && clients/python/.venv/bin/python benches/listing.py [TENTER] [--database [URL]]

Two runs that the server made are copied by SQL, with their logs. A third of the copies, all recent, sleep until an
approval. Every page is checked against what was stored. The callers are:

big    has 40% of the runs
apart  has 20%, none of which waits or has the common label, profile or session
tiny   has 120 runs in a store of any size, among 100 other small tenants
all    sees every principal's runs
"""

import asyncio
import hashlib
import json
import random
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from sessions import Json, write_all
from stores import (
    Metadata,
    Server,
    Store,
    database_server,
    fresh_store,
    parser_for,
    psql,
    serving,
    to_its_approval,
    to_its_end,
    until_asleep,
)
from tenter.v1 import agent_service_pb2 as api
from tenter.v1 import policy_pb2 as policies
from tenter.v1 import types_pb2 as types

PAGE = 20
TINY_RUNS, RARE_RUNS, CONFIGS = 120, 60, 10
SECOND = 1_000_000_000
# All principals' names are of one length, so that one can replace another in an encoded record.
CALLERS = {"big": "tenant-big", "apart": "tenant-apa", "tiny": "tenant-tin", "all": "tenant-all"}
TOKENS = [
    {"principal": principal, "token": f"the-token-of-{caller}", "may": ["see_all" if caller == "all" else "call"]}
    for caller, principal in CALLERS.items()
]
REPLIES = [
    {"path": "reader", "turn": 1, "tool_calls": [{"name": "read_value", "arguments": {"key": "text"}}]},
    {"path": "reader", "text": "Done."},
]
CONFIG = {
    "tokens.yaml": json.dumps({"tokens": TOKENS}),
    "fabric.md": "---\nllm: {script: script.yaml}\nlimits: {sleep_after_s: 0.1}\n---\n",
    "agents/reader/AGENT.md": "---\nkind: llm\nuse: [read_value]\n---\nRead.",
    "script.yaml": json.dumps({"replies": REPLIES}),
}
OPTIONS = ("--tokens", "tokens.yaml")


def as_caller(caller: str) -> Metadata:
    return (("authorization", f"Bearer the-token-of-{caller}"),)


def config_hash(number: int) -> str:
    return hashlib.sha256(bytes([number])).hexdigest()


@dataclass(slots=True)
class Copy:
    """What is listed of one run. The fields have the names of ListRuns' filters."""

    run_id: str
    principal: str
    spawned_at: int
    state: int
    outcome: int
    profile: str
    config_hash: str
    session_id: str
    conversation_id: str
    labels: dict[str, str]

    @property
    def pending_approval(self) -> bool:
        return self.state != api.RUN_STATE_ENDED

    def passes(self, name: str, wanted: Any) -> bool:
        match name:
            case "labels":
                return bool(wanted.items() <= self.labels.items())
            case "spawned_after":
                return bool(self.spawned_at > wanted)
            case "spawned_before":
                return bool(self.spawned_at < wanted)
        return bool(getattr(self, name) == wanted)


def plan_copies(size: int) -> list[Copy]:
    """Oldest first, and a second apart. What is rare is as many runs at any size, spread over the whole store."""
    rng = random.Random(1)
    first = (int(time.time()) - size - 60) * SECOND
    tiny = {size * i // TINY_RUNS for i in range(TINY_RUNS)}
    rare = {size * i // RARE_RUNS + 1: i for i in range(RARE_RUNS)}
    copies = []
    for i in range(size):
        others = f"tenant-{rng.randrange(100):03}"
        [principal] = rng.choices([CALLERS["big"], CALLERS["apart"], others], [2, 1, 2])
        principal = CALLERS["tiny"] if i in tiny else CALLERS["big"] if i in rare else principal
        is_apart = principal == CALLERS["apart"]
        waits = i >= size * 7 // 12 and not is_apart
        region = rng.choice(["eu", "us"])
        made_at = first + i * SECOND
        copy = Copy(
            run_id=f"{made_at // 1_000_000:012x}7{rng.getrandbits(76):019x}",
            principal=principal,
            spawned_at=made_at,
            state=api.RUN_STATE_RUNNING if waits else api.RUN_STATE_ENDED,
            outcome=0 if waits else types.OUTCOME_FAILED if rng.random() < 0.1 else types.OUTCOME_OK,
            profile="other" if is_apart else "common",
            config_hash=config_hash(i * CONFIGS // size),
            session_id="common" if not is_apart and rng.random() < 0.5 else "",
            conversation_id=f"talk-{i}" if rng.random() < 0.1 else "",
            labels={"stage": "test" if is_apart else "live", "region": region, "currency": f"{region}-money"},
        )
        if i in rare:
            copy.profile = copy.session_id = copy.conversation_id = copy.labels["ticket"] = "rare"
            if not waits:
                copy.outcome = types.OUTCOME_CANCELLED
            elif rare[i] % 5 == 0:
                copy.state = api.RUN_STATE_PARKED
            # As if the clock had jumped between the making of the id and the spawn.
            copy.spawned_at += 5 * SECOND if rare[i] % 2 else -5 * SECOND
        copies.append(copy)
    return copies


def filters_for(copies: list[Copy]) -> dict[str, Json]:
    def at(share: float, seconds: int = 0) -> int:
        return copies[0].spawned_at + (int(len(copies) * share) + seconds) * SECOND

    return {
        "no filter": {},
        "ended": {"state": api.RUN_STATE_ENDED},
        "running": {"state": api.RUN_STATE_RUNNING},
        "parked, rare": {"state": api.RUN_STATE_PARKED},
        "queued, none": {"state": api.RUN_STATE_QUEUED},
        "pending approval": {"pending_approval": True},
        "outcome OK": {"outcome": types.OUTCOME_OK},
        "outcome failed": {"outcome": types.OUTCOME_FAILED},
        "outcome, rare": {"outcome": types.OUTCOME_CANCELLED},
        "outcome, none": {"outcome": types.OUTCOME_PARTIAL},
        **{f"session, {name}": {"session_id": name} for name in ("common", "rare", "none")},
        **{f"conversation, {name}": {"conversation_id": name} for name in ("rare", "none")},
        **{f"profile, {name}": {"profile": name} for name in ("common", "rare", "none")},
        "label, common": {"labels": {"stage": "live"}},
        "label, rare": {"labels": {"ticket": "rare"}},
        "label, none": {"labels": {"stage": "none"}},
        "two labels, common": {"labels": {"stage": "live", "region": "eu"}},
        "two labels, common and rare": {"labels": {"stage": "live", "ticket": "rare"}},
        "two labels, common and none": {"labels": {"stage": "live", "ticket": "none"}},
        "two labels, common but never together": {"labels": {"region": "eu", "currency": "us-money"}},
        "config, oldest": {"config_hash": config_hash(0)},
        "config, newest": {"config_hash": config_hash(CONFIGS - 1)},
        "config, none": {"config_hash": config_hash(CONFIGS)},
        "after, old": {"spawned_after": at(0.01)},
        "after, recent": {"spawned_after": at(1, -10)},
        "after, none": {"spawned_after": at(1, 30)},
        "before, old": {"spawned_before": at(0.1)},
        "before, recent": {"spawned_before": at(0.99)},
        "before, none": {"spawned_before": at(0, -30)},
        "between, narrow and old": {"spawned_after": at(0.1, -6), "spawned_before": at(0.1, -2)},
        "between, narrow and recent": {"spawned_after": at(0.95, 4), "spawned_before": at(0.95, 8)},
        "between, wide": {"spawned_after": at(0.1), "spawned_before": at(0.6)},
        "ended and a common label": {"state": api.RUN_STATE_ENDED, "labels": {"stage": "live"}},
        "pending approval and an old config": {"pending_approval": True, "config_hash": config_hash(0)},
        "failed, a profile and old": {"outcome": types.OUTCOME_FAILED, "profile": "common", "spawned_before": at(0.4)},
    }


def insert(store: Store, table: str, rows: Iterable[Json]) -> None:
    """PostgreSQL keeps callers' texts as bytea, which takes a plain word as it is."""
    rows = iter(rows)
    first = next(rows)
    columns = ", ".join(first)
    values = (list(row.values()) for part in ([first], rows) for row in part)
    if not store.url:
        with closing(sqlite3.connect(store.file)) as database, database:
            database.execute("PRAGMA cache_size = -500000")
            database.executemany(f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(first))})", values)
        return

    def cell(value: object) -> str:
        return r"\N" if value is None else rf"\\x{value.hex()}" if isinstance(value, bytes) else str(value)

    lines = "".join("\t".join(map(cell, row)) + "\n" for row in values)
    command = ["psql", store.url, "-Xq", "-c", f"COPY {store.table(table)} ({columns}) FROM STDIN"]
    subprocess.run(command, input=lines, text=True, check=True)


def execute(store: Store, statement: str) -> None:
    if store.url:
        psql(store.url, statement)
        return
    with closing(sqlite3.connect(store.file)) as database, database:
        database.create_function("swap", 3, lambda record, old, new: record.replace(old.encode(), new.encode()))
        database.execute(statement)


def swapped(store: Store, record: str, old: str, column: str) -> str:
    """The SQL for `record` with the text of `column` in place of `old`."""
    if not store.url:
        return f"swap({record}, '{old}', {column})"
    return f"decode(replace(encode({record}, 'hex'), '{old.encode().hex()}', encode({column}::bytea, 'hex')), 'hex')"


def run_rows(store: Store, copies: list[Copy], originals: dict[bool, api.Run], first_no: int) -> Iterator[Json]:
    events, runs = store.table("events"), store.table("runs")
    last_seqs = {
        waits: store.number(f"SELECT max(seq) FROM {events} JOIN {runs} ON no = run WHERE id = '{original.run_id}'")
        for waits, original in originals.items()
    }
    for no, copy in enumerate(copies, first_no):
        waits, is_parked = copy.pending_approval, copy.state == api.RUN_STATE_PARKED
        summary = api.Run()
        summary.CopyFrom(originals[waits])
        for field in ("run_id", "principal", "outcome", "profile", "config_hash", "session_id", "conversation_id"):
            setattr(summary, field, getattr(copy, field))
        summary.labels.update(copy.labels)
        summary.spawn_time.FromNanoseconds(copy.spawned_at)
        if not waits:
            summary.end_time.FromNanoseconds(copy.spawned_at + SECOND)
        yield {
            "no": no,
            "id": copy.run_id,
            "principal": copy.principal,
            "state": summary.state,
            "outcome": copy.outcome,
            "parked_reason": "It is a benchmark." if is_parked else None,
            "pending_approvals": summary.pending_approvals,
            "session": copy.session_id,
            "conversation": copy.conversation_id or None,
            "place": no if copy.conversation_id else None,
            "profile": copy.profile,
            "config_hash": copy.config_hash,
            "spawned_at": copy.spawned_at,
            "ended_at": None if waits else copy.spawned_at / SECOND + 1,
            "ended_seq": None if waits else last_seqs[waits],
            "wake_at": time.time() + 86_400 if waits else None,
            "summary": summary.SerializeToString(),
            **({"last_seq": last_seqs[waits]} if store.url else {"owner": "nobody"}),
        }


async def fill(binary: str, store: Store, copies: list[Copy]) -> None:
    write_all(store.home, CONFIG)
    big, inputs = as_caller("big"), {"text": types.Value(text="A line to read.")}
    async with serving(binary, store, *OPTIONS) as server:
        await to_its_end(server.spawn("reader", big, inputs=inputs))
        await to_its_approval(server.spawn("reader", big, inputs=inputs, policy=policies.Policy(ask=["read_value"])))
        await until_asleep(store, 1)
        waiting, ended = (await server.stub.ListRuns(api.ListRunsRequest(), metadata=big)).runs

    runs, events = store.table("runs"), store.table("events")
    first_no = store.number(f"SELECT max(no) FROM {runs}") + 1
    insert(store, "runs", run_rows(store, copies, {True: waiting, False: ended}, first_no))
    labels = (
        {"run": no, "key": key, "value": value, "id": copy.run_id, "principal": copy.principal}
        for no, copy in enumerate(copies, first_no)
        for key, value in copy.labels.items()
    )
    insert(store, "labels", labels)
    for original in (ended, waiting):
        record = swapped(store, swapped(store, "record", original.run_id, "id"), original.principal, "principal")
        execute(
            store,
            f"""INSERT INTO {events} (run, seq, record) SELECT no, seq, {record} FROM {runs} CROSS JOIN {events}
            WHERE no >= {first_no} AND state = {original.state}
                AND run = (SELECT no FROM {runs} WHERE id = '{original.run_id}')""",
        )
    execute(store, f"DELETE FROM {runs} WHERE no < {first_no}")
    if store.url:
        # Autovacuum would otherwise do this during the measurement.
        execute(store, "VACUUM ANALYZE")


@dataclass
class Call:
    """One request to one server, and the runs that it must list."""

    method: Any
    request: Any
    caller: str
    expected: list[str]

    async def send(self) -> tuple[float, str]:
        """Returns its milliseconds, and the token of the next page."""
        began = time.perf_counter()
        page = await self.method(self.request, metadata=as_caller(self.caller))
        took = (time.perf_counter() - began) * 1000
        listed = [item.run_id for item in (page.runs if isinstance(page, api.ListRunsResponse) else page.pending)]
        if listed != self.expected[:PAGE] or bool(page.next_page_token) != (len(self.expected) > PAGE):
            raise RuntimeError(f"{self.caller} asked for {self.request}and got {listed}, not {self.expected[:PAGE]}")
        return took, page.next_page_token

    async def next_page(self) -> "Call | None":
        request = type(self.request)()
        request.CopyFrom(self.request)
        _, request.page_token = await self.send()
        return Call(self.method, request, self.caller, self.expected[PAGE:]) if request.page_token else None


@dataclass
class Filled:
    server: Server
    copies: list[Copy]

    def first_page(self, method: str, name: str, caller: str) -> Call:
        filters = filters_for(self.copies)[name]
        fields = {key: timestamp(value) if key.startswith("spawned") else value for key, value in filters.items()}
        request = getattr(api, f"{method}Request")(page_size=PAGE, **fields)
        if method == "ListPending":
            filters = {**filters, "state": api.RUN_STATE_RUNNING}
        matching = (
            copy.run_id
            for copy in reversed(self.copies)
            if caller == "all" or copy.principal == CALLERS[caller]
            if all(copy.passes(key, wanted) for key, wanted in filters.items())
        )
        return Call(getattr(self.server.stub, method), request, caller, list(islice(matching, 2 * PAGE + 1)))

    async def delete_ms(self, run_id: str) -> float:
        began = time.perf_counter()
        await self.server.stub.DeleteRun(api.DeleteRunRequest(run_id=run_id), metadata=as_caller("big"))
        return (time.perf_counter() - began) * 1000

    def deletable(self, count: int) -> list[str]:
        ended = (copy for copy in self.copies if not copy.pending_approval and not copy.conversation_id)
        return random.Random(1).sample([copy.run_id for copy in ended if copy.principal == CALLERS["big"]], count)


def timestamp(nanoseconds: int) -> Timestamp:
    return Timestamp(seconds=nanoseconds // SECOND, nanos=nanoseconds % SECOND)


async def medians(calls: list[Call], samples: int) -> list[float]:
    # The calls take turns, so that a change in the machine's speed falls on both.
    times = [[(await call.send())[0] for call in calls] for _ in range(samples)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


async def compare(stores: list[Filled], samples: int) -> None:
    ratios: dict[str, float] = {}

    def cell(what: str, small: float, large: float) -> str:
        ratios[what] = large / small
        return f"{small:.1f} → {large:.1f}"

    async def pages(method: str, name: str, caller: str) -> str:
        firsts = [store.first_page(method, name, caller) for store in stores]
        seconds = [second for first in firsts if (second := await first.next_page())]
        text = cell(f"{method}, {name}, for {caller}", *await medians(firsts, samples))
        if len(seconds) == len(stores):
            text += ", " + cell(f"{method}, {name}, for {caller}, second page", *await medians(seconds, samples))
        # A longer page takes longer, whatever the size of the store.
        lengths = [min(len(first.expected), PAGE) for first in firsts]
        return text if lengths[0] == lengths[1] else f"{text} ({lengths[0]} → {lengths[1]} runs)"

    small, large = (len(store.copies) for store in stores)
    print(
        f"Median ms with {small:,} → {large:,} runs, for a page of {PAGE}, and for the second page if both have one\n"
    )
    print("| |", " | ".join(CALLERS), "|\n" + "|---" * (len(CALLERS) + 1) + "|")
    takes: dict[str, Callable[[Json], bool]] = {
        "ListRuns": lambda _: True,
        "ListPending": lambda filters: filters.keys() <= {"labels", "conversation_id"},
    }
    for method, can_take in takes.items():
        for name in (name for name, filters in filters_for(stores[0].copies).items() if can_take(filters)):
            cells = [await pages(method, name, caller) for caller in CALLERS]
            print(f"| {method}: {name} |", " | ".join(cells), "|", flush=True)

    turns = zip(*(store.deletable(samples) for store in stores), strict=True)
    times = [[await store.delete_ms(run_id) for store, run_id in zip(stores, turn, strict=True)] for turn in turns]
    print("| DeleteRun |", cell("DeleteRun", *map(statistics.median, zip(*times, strict=True))), "| | | |")

    print(f"\nThe median of the {len(ratios)} ratios is {statistics.median(ratios.values()):.2f}. Those over 2:")
    for what, ratio in sorted(ratios.items(), key=lambda item: -item[1]):
        if ratio > 2:
            print(f"{ratio:7.1f}  {what}")


async def measure(binary: str, url: str | None, sizes: list[int], samples: int) -> None:
    async with AsyncExitStack() as stack:
        stores = []
        for size in sizes:
            store, copies = stack.enter_context(fresh_store(url)), plan_copies(size)
            await fill(binary, store, copies)
            stores.append(Filled(await stack.enter_async_context(serving(binary, store, *OPTIONS)), copies))
        await compare(stores, samples)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--runs", type=int, nargs=2, default=[3000, 300_000], metavar=("FEW", "MANY"))
    parser.add_argument("--samples", type=int, default=15, help="of each call")
    args = parser.parse_args()
    with database_server(args.database) as url:
        asyncio.run(measure(args.binary, url, args.runs, args.samples))


if __name__ == "__main__":
    main()

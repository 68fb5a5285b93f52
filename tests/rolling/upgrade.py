"""Replaces three replicas of the release by the new build, under the load of `rolling.py`.

It goes as a Kubernetes rollout with `maxUnavailable: 0` does: a new replica starts and is ready before an old one
leaves the proxy and is told to stop. So the last old replica serves every call, through the new ones, for a while.
"""

import signal
import sys
import time
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path

import grpc
import tenter

from cluster import Postgres, Replica
from rolling import Deployment, main, write_routes

RELEASED_FORMAT, NEW_FORMAT = 1, 2
# As the `preStop` hook does, it lets the proxy drop a replica before that refuses calls.
PRE_STOP_S = 1
# Messages of grpc.health.v1, for which the client has no stubs.
READINESS, SERVING = b"\x0a\x09readiness", b"\x08\x01"


def await_ready(replica: Replica) -> None:
    with grpc.insecure_channel(replica.address) as channel:
        probe: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/grpc.health.v1.Health/Check")
        while probe(READINESS) != SERVING:
            time.sleep(0.05)


def format_of(database: Postgres) -> int:
    [(version,)] = database.sql("SELECT version FROM tenter_format")
    return int(version)


def check_nothing_is_parked(database: Postgres) -> None:
    parked = database.sql("SELECT id, parked_reason FROM tenter_runs WHERE num_nonnulls(parked_reason, parked_by) > 0")
    assert not parked, f"runs were parked: {parked}"


def check_is_refused(deployment: Deployment, released: str) -> None:
    try:
        deployment.start(released)
    except RuntimeError as refusal:
        assert f"it has format version {NEW_FORMAT}" in str(refusal), refusal
    else:
        raise AssertionError("the release serves from a migrated store")


def seconds(event: tenter.Event) -> float:
    return event.time.ToNanoseconds() / 1e9


def report(logs: list[list[tenter.Event]], last_stop: float, migrated: float) -> None:
    def longest_pause(events: list[tenter.Event]) -> float:
        times = sorted(map(seconds, events))
        return max(later - earlier for earlier, later in pairwise(times) if later > last_stop and earlier < migrated)

    events = [event for log in logs for event in log]
    calls = sum(event.HasField("llm_call") for event in events)
    answers = sum(event.HasField("llm_result") and not event.llm_result.HasField("error") for event in events)
    crossed = sum(seconds(log[0]) < last_stop and seconds(log[-1]) > migrated for log in logs)
    print(f"{len(logs)} runs, of which {crossed} lived through the migration; {calls} model calls, {answers} answered")
    print(
        f"The store was migrated {migrated - last_stop:.2f} s after the last SIGTERM. No event was logged for "
        f"{longest_pause(events):.2f} s, and no run began for {longest_pause([log[0] for log in logs]):.2f} s."
    )


def upgrade(stack: ExitStack, folder: Path, released: str, binary: str) -> None:
    deployment = Deployment(stack, folder, released)
    database, replicas = deployment.database, deployment.replicas
    for i, old in enumerate(replicas):
        replicas[i] = deployment.start(binary)
        await_ready(replicas[i])
        write_routes(folder, replicas)
        time.sleep(PRE_STOP_S)
        deployment.await_progress()
        assert format_of(database) == RELEASED_FORMAT, "the store was migrated under a replica of the release"
        last_stop = time.time()
        assert old.stop(signal.SIGTERM) == 0, "a drain failed"
    while format_of(database) != NEW_FORMAT:
        time.sleep(0.02)
    migrated = time.time()

    deployment.await_progress()
    # A load program would wait for a parked run until the test gives up.
    check_nothing_is_parked(database)
    logs = deployment.finish()
    check_nothing_is_parked(database)
    report(logs, last_stop, migrated)

    for replica in replicas:
        assert replica.stop(signal.SIGTERM) == 0, "a drain failed"
    check_is_refused(deployment, released)
    assert format_of(database) == NEW_FORMAT


if __name__ == "__main__":
    main(partial(upgrade, released=sys.argv[1], binary=sys.argv[2]))

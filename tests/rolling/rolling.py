"""Restarts three replicas behind Traefik one by one, and PostgreSQL once, under load from all three clients.

A load program gets the proxy's URL. It spawns one `held` run, and then short runs in several lanes until its input
closes. Then it steers the held run to its end. For each run it prints a line of JSON: `run`, `ok`, and the `seqs` of
the events that its client handed out.
"""

import json
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NoReturn

import tenter

from cluster import Postgres, Replica, free_port, postgres, replica, running

HERE = Path(__file__).resolve().parent
CLIENTS = HERE.parent.parent / "clients"
# Only so that a hang ends with the logs.
GIVE_UP_S = 300


@dataclass
class Report:
    run: str
    ok: bool
    seqs: list[int]


@dataclass
class Load:
    name: str
    process: subprocess.Popen[str]
    reports: list[Report] = field(default_factory=list)

    def read_report(self) -> bool:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            self.reports.append(Report(**json.loads(line)))
        return bool(line)

    def finish(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        while self.read_report():
            pass
        assert self.process.wait() == 0, f"the {self.name} program failed"


def build_programs(folder: Path) -> dict[str, list[str]]:
    modules = CLIENTS / "typescript/node_modules"
    (folder / "node_modules").symlink_to(modules)
    (folder / "package.json").write_text('{"type": "module"}')
    # `lint` checks the types.
    subprocess.run([modules / ".bin/tsc", "--project", HERE, "--noCheck", "--outDir", folder], check=True)
    subprocess.run(["go", "build", "-o", folder / "load", HERE / "load.go"], cwd=CLIENTS / "go", check=True)
    return {
        "Python": [sys.executable, str(HERE / "load.py")],
        "TypeScript": ["node", str(folder / "tests/rolling/load.mjs")],
        "Go": [str(folder / "load")],
    }


def write_routes(folder: Path, replicas: list[Replica]) -> Path:
    """A Traefik that runs in this folder takes them up by itself."""
    balancer = {
        "servers": [{"url": f"h2c://{one.address}"} for one in replicas],
        "healthCheck": {"mode": "grpc", "interval": "1s", "timeout": "900ms"},
    }
    router = {"rule": "PathPrefix(`/`)", "service": "tenter"}
    # It is renamed into place, so that Traefik never reads half a file.
    draft = folder / "routes.draft"
    draft.write_text(
        json.dumps({"http": {"routers": {"all": router}, "services": {"tenter": {"loadBalancer": balancer}}}})
    )
    return draft.replace(folder / "routes.yaml")


@contextmanager
def traefik(folder: Path, replicas: list[Replica]) -> Iterator[str]:
    """Gives its URL, once it routes. Its health check lags, so clients meet both dead backends and none at all."""
    routes, address = write_routes(folder, replicas), f"127.0.0.1:{free_port()}"
    command = [
        "traefik",
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        f"--log.filePath={folder / 'traefik.log'}",
        f"--providers.file.filename={routes}",
        "--providers.providersThrottleDuration=10ms",
        f"--entryPoints.grpc.address={address}",
    ]
    with running(command), tenter.Client(f"http://{address}") as client:
        while not is_routed(client):
            pass
        yield f"http://{address}"


def is_routed(client: tenter.Client) -> bool:
    try:
        client.list_profiles()
    except tenter.Unavailable:
        raise
    except tenter.TenterError:
        # Traefik listens before it has read its routes, and says 404 meanwhile.
        return False
    return True


def check(loads: list[Load], database: Postgres, client: tenter.Client) -> list[list[tenter.Event]]:
    """Returns the log of each run."""
    logs = []
    counted = "SELECT id, count(*) FROM tenter_runs JOIN tenter_events ON run = no GROUP BY id"
    stored = {run: int(events) for run, events in database.sql(counted)}
    reported = [report.run for load in loads for report in load.reports]
    assert sorted(reported) == sorted(stored), "a repeated spawn made a second run, or a run was lost"
    for load in loads:
        moved: Counter[str] = Counter()
        for report in load.reports:
            assert report.ok, f"{load.name}: {client.watch(report.run).result()}"
            assert report.seqs == list(range(1, stored[report.run] + 1)), f"{load.name}: {report}"
            log = [event for event in client.watch(report.run) if isinstance(event, tenter.Event)]
            logs.append(log)
            results = [event for event in log if event.HasField("llm_result")]
            answered = [event.path for event in results if not event.llm_result.HasField("error")]
            assert log[0].path == "held" or answered == ["lead/first", "lead/second"], f"{report.run}: {answered}"
            moved[log[0].path] += any(event.HasField("resumed") for event in log)
        assert moved["held"] == 1, f"{load.name}: the held run never changed its owner"
        events = sum(len(report.seqs) for report in load.reports)
        print(f"{load.name}: {len(load.reports)} runs ended OK ({moved.total()} moved), {events} events came once each")
    return logs


class Deployment:
    """Three replicas behind Traefik, under load. Whatever it starts ends with `stack`."""

    def __init__(self, stack: ExitStack, folder: Path, binary: str) -> None:
        self._stack = stack
        self._folder = folder
        programs = build_programs(folder)
        self.database = stack.enter_context(postgres("fsync = off"))
        self.replicas = [self.start(binary) for _ in range(3)]
        self._proxy = stack.enter_context(traefik(folder, self.replicas))
        self._loads = [
            Load(name, stack.enter_context(running([*command, self._proxy]))) for name, command in programs.items()
        ]
        self.await_progress()

    def start(self, binary: str, address: str = "127.0.0.1:0") -> Replica:
        data = self._folder / "data"
        return self._stack.enter_context(replica(binary, HERE / "config", data, self.database, address))

    def await_progress(self) -> None:
        """Returns once every program has seen the end of a run that began after this call."""
        earlier = {run for (run,) in self.database.sql("SELECT id FROM tenter_runs")}
        for load in self._loads:
            while not load.reports or load.reports[-1].run in earlier:
                assert load.read_report(), f"the {load.name} program stopped early"

    def finish(self) -> list[list[tenter.Event]]:
        """Ends the load and checks every run. Returns their logs."""
        for load in self._loads:
            load.finish()
        with tenter.Client(self._proxy) as client:
            return check(self._loads, self.database, client)


def roll(stack: ExitStack, folder: Path, binary: str) -> None:
    deployment = Deployment(stack, folder, binary)
    for i, old in enumerate(deployment.replicas):
        assert old.stop(signal.SIGTERM) == 0, "a drain failed"
        deployment.await_progress()
        deployment.replicas[i] = deployment.start(binary, old.address)
        deployment.await_progress()
        if i == 1:
            deployment.database.control("restart")
            deployment.await_progress()
    deployment.finish()


def give_up(*_: object) -> NoReturn:
    raise TimeoutError("the test hangs, or was told to stop")


def main(test: Callable[[ExitStack, Path], None]) -> None:
    signal.signal(signal.SIGALRM, give_up)
    signal.signal(signal.SIGTERM, give_up)
    signal.alarm(GIVE_UP_S)
    with tempfile.TemporaryDirectory() as name:
        try:
            with ExitStack() as stack:
                test(stack, Path(name))
        except Exception:
            for log in Path(name).glob("*.log"):
                print(f"--- {log.name}\n{log.read_text()}", file=sys.stderr)
            raise


if __name__ == "__main__":
    main(partial(roll, binary=sys.argv[1]))

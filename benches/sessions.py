"""Starts a peer with a mock model of its own, and looks at it from outside its process (Linux only).

A peer is any program that speaks the line protocol in `peers/harness.py`.
"""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PEERS = Path(__file__).resolve().parent / "peers"
ROOT = PEERS.parent.parent
TENTER = os.environ.get("TENTER_BIN", str(ROOT / "target/release/tenter"))

# A peer gets this environment and no other, so no proxy, key or exporter is inherited.
ENV = {
    "PEER_BENCH": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OPENAI_API_KEY": "mock",
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "AGNO_TELEMETRY": "false",
}


def write_all(folder: Path, files: dict[str, str]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


@contextmanager
def process(argv: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True, **options
    ) as child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def read_line(child: subprocess.Popen[bytes], timeout_s: float = 150) -> str:
    assert child.stdout
    if not select.select([child.stdout], [], [], timeout_s)[0]:
        raise TimeoutError(f"no answer in {timeout_s} s")
    if not (line := child.stdout.readline()):
        raise RuntimeError("the process ended")
    return line.decode().strip()


def wait_for(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def cpu_ms(pid: int) -> float:
    """User + system time of all a process's threads (the id is clock_getcpuclockid's)."""
    return time.clock_gettime(~pid << 3 | 2) * 1000


def rss_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024


def status_kib(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0])


@dataclass
class Mock:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def stats(self) -> Json:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as http:
            http.request("GET", "/stats")
            return dict(json.load(http.getresponse()))


@contextmanager
def mock_model(gap_ms: float = 0) -> Iterator[Mock]:
    with process([sys.executable, str(PEERS / "mock_llm.py"), f"--gap-ms={gap_ms}"]) as mock:
        yield Mock(int(read_line(mock)))


@dataclass
class Session:
    """One ready peer. `pid` is the process that does its work."""

    peer: subprocess.Popen[bytes]
    pid: int
    mock: Mock

    def ask(self, command: str) -> int:
        assert self.peer.stdin
        self.peer.stdin.write(f"{command}\n".encode())
        return int(read_line(self.peer))

    def hold(self, role: str, runs: int, streams: int) -> None:
        """Start runs and wait until each of their streams has delivered its first chunk."""
        seen = self.ask(f"spawn {role} {runs}")
        if not wait_for(lambda: self.ask("deltas") >= seen + streams, 30):
            raise TimeoutError(f"streams did not open: {self.mock.stats()}")


@contextmanager
def session(argv: list[str], worker_model: str, gap_ms: float = 0) -> Iterator[Session]:
    with mock_model(gap_ms) as mock, tempfile.TemporaryDirectory() as home:
        env = {**ENV, "HOME": home, "WORKER_MODEL": worker_model, "OPENAI_BASE_URL": mock.url}
        with process(argv, env=env, cwd=home) as peer:
            word, *pid = read_line(peer).split()
            if word != "ready":
                raise RuntimeError(f"expected 'ready', got {word!r}")
            yield Session(peer, int(pid[0]) if pid else peer.pid, mock)

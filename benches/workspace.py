"""How long a second writing thread takes to start and have its diff, and each further write, beside `cp -a` and git.

cargo build --release && python3 benches/workspace.py
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from sessions import write_all

FILES = 20_000
ROUNDS = 5
TENTER = sys.argv[1] if len(sys.argv) > 1 else str(Path(__file__).parent.parent / "target/release/tenter")
WRITES = {"first": 1, "second": 1, "third": 12}


def replies(name: str, writes: int) -> list[dict[str, object]]:
    calls = [{"name": "write_file", "arguments": {"path": f"{name}{i}", "content": "new"}} for i in range(writes)]
    path = f"lead/{name}"
    writing = [{"path": path, "turn": turn, "tool_calls": [call]} for turn, call in enumerate(calls, 1)]
    return [*writing, {"path": path, "turn": writes + 1, "text": "done"}]


CONFIG = {
    "fabric.md": "---\nllm: {script: script.yaml}\n---\n",
    "agents/lead/AGENT.md": "---\nkind: supervisor\nbackend: rules\nsub_agents: [first, second, third]\n---\nLead.",
    **{f"agents/{name}/AGENT.md": "---\nkind: llm\nuse: [write_file]\n---\nWrite." for name in WRITES},
    "script.yaml": json.dumps({"replies": [reply for name, count in WRITES.items() for reply in replies(name, count)]}),
}


def make_repository(folder: Path) -> None:
    """Files of about 4 KB that compress like source code, 50 to a folder, committed and packed."""
    rng = random.Random(1)
    words = [f"name_{rng.getrandbits(24):x}" for _ in range(300)]
    write_all(folder, {f"src/{i // 50}/{i}.py": " ".join(rng.choices(words, k=340)) for i in range(FILES)})
    commit = "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm files"
    subprocess.run(f"git init -q && git add . && {commit} && git gc -q", shell=True, cwd=folder, check=True)


def copy_and_status(repository: Path, copy: Path) -> tuple[float, float]:
    """The seconds of both, and of `git status` alone."""
    began = time.perf_counter()
    subprocess.run(["cp", "-a", repository, copy], check=True)
    copied = time.perf_counter()
    subprocess.run(["git", "status", "--short"], cwd=repository, check=True)
    ended = time.perf_counter()
    return ended - began, ended - copied


def writers(folder: Path) -> tuple[float, float]:
    """The seconds from the second thread's start until it has its changed files, and those of a turn of the third."""
    command = [TENTER, "run", "config", "write", "--workspace", "repository", "--dry-run", "--json"]
    lines = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.splitlines()
    events = [json.loads(line).get("event", {}) for line in lines]

    def times(name: str, kind: str) -> list[float]:
        chosen = (event for event in events if event.get("path") == f"lead/{name}" and kind in event)
        return [datetime.fromisoformat(event["time"]).timestamp() for event in chosen]

    turns = [later - earlier for earlier, later in pairwise(times("third", "toolResult"))]
    return times("second", "verifying")[0] - times("second", "started")[0], statistics.median(turns)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_all(folder / "config", CONFIG)
        make_repository(folder / "repository")
        rounds = [
            (*copy_and_status(folder / "repository", folder / f"copy{i}"), *writers(folder)) for i in range(ROUNDS)
        ]
    copy, status, second, turn = map(statistics.median, zip(*rounds, strict=True))
    print(f"cp -a and git status: {copy:.2f} s\nsecond writing thread: {second:.2f} s\nratio: {second / copy:.2f}")
    print(f"git status: {status * 1000:.0f} ms\na later turn that writes a file: {turn * 1000:.0f} ms")


if __name__ == "__main__":
    main()

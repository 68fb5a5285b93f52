"""How long a run takes to its first write or command in a large repository, and each further one, beside git.

cargo build --release && python3 benches/workspace.py [TENTER [FILES]]
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from sessions import Json, write_all

TENTER = Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else Path(__file__).parent.parent / "target/release/tenter"
FILES = int(sys.argv[2]) if len(sys.argv) > 2 else 50_000
ROUNDS = 5
LATER_TURNS = 10
WORKTREE, STATUS = "git worktree add", "git status"

# For each tool, the arguments of a run's first call and of its later ones.
CALLS: dict[str, list[Json]] = {
    "write_file": [{"path": f"new{i}", "content": "x\n"} for i in range(LATER_TURNS + 1)],
    "shell": [{"command": "true"}, *({"command": f"echo x > new{i}"} for i in range(LATER_TURNS))],
}


def config(tool: str) -> dict[str, str]:
    turns: list[Json] = [{"tool_calls": [{"name": tool, "arguments": arguments}]} for arguments in CALLS[tool]]
    replies = [{"path": "writer", "turn": turn, **reply} for turn, reply in enumerate([*turns, {"text": "done"}], 1)]
    return {
        "fabric.md": "---\nllm: {script: script.yaml}\n---\n",
        "agents/writer/AGENT.md": '---\nkind: llm\nuse: ["*"]\n---\nWrite.',
        "script.yaml": json.dumps({"replies": replies}),
    }


def make_repository(folder: Path) -> None:
    """Files of about 4 KB that compress like source code, 50 to a folder, committed and packed."""
    rng = random.Random(1)
    words = [f"name_{rng.getrandbits(24):x}" for _ in range(300)]
    write_all(folder, {f"src/{i // 50}/{i}.py": " ".join(rng.choices(words, k=340)) for i in range(FILES)})
    # Git reads a file again at every status while it is as new as the index.
    time.sleep(1)
    commit = "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm files"
    subprocess.run(f"git init -q && git add . && {commit} && git gc -q", shell=True, cwd=folder, check=True)


def git(repository: Path, *arguments: str | Path) -> float:
    """The seconds of one git command."""
    os.sync()
    began = time.perf_counter()
    subprocess.run(["git", *arguments], cwd=repository, check=True)
    return time.perf_counter() - began


def run(folder: Path, tool: str, data: Path) -> tuple[float, float]:
    """The seconds from the launch to the first call's result, and the median of those between later results."""
    options: list[str | Path] = ["--workspace", "repository", "--dry-run", "--json", "--data", data]
    os.sync()
    began = time.time()
    output = subprocess.check_output([TENTER, "run", tool, "write", *options], cwd=folder, text=True)
    events = [json.loads(line).get("event", {}) for line in output.splitlines()]
    results = [event for event in events if "toolResult" in event]
    # A call that is refused is fast, and must not pass for a measurement.
    outcomes = [(event["toolResult"]["status"], event["toolResult"].get("exitCode", 0)) for event in results]
    if outcomes != [("TOOL_STATUS_OK", 0)] * len(CALLS[tool]):
        sys.exit(f"not every call of {tool} succeeded:\n{output}")
    times = [datetime.fromisoformat(event["time"]).timestamp() for event in results]
    return times[0] - began, statistics.median(later - earlier for earlier, later in pairwise(times))


def measure(folder: Path, scratch: Path) -> dict[tuple[str, str], float]:
    """One round's seconds, by what was measured and the git command that it is compared with."""
    repository = folder / "repository"
    seconds = {(WORKTREE, WORKTREE): git(repository, "worktree", "add", "-q", "--detach", scratch / "worktree")}
    git(repository, "status", "--short")
    seconds[STATUS, STATUS] = git(repository, "status", "--short")
    for tool in CALLS:
        cold, _ = run(folder, tool, scratch / tool)
        warm, turn = run(folder, tool, scratch / tool)
        seconds[f"first {tool}, new data folder", WORKTREE] = cold
        seconds[f"first {tool}, used data folder", WORKTREE] = warm
        seconds[f"later turn that writes by {tool}", STATUS] = turn
    return seconds


def main() -> None:
    rounds = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for tool in CALLS:
            write_all(folder / tool, config(tool))
        make_repository(folder / "repository")
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory() as scratch:
                rounds.append(measure(folder, Path(scratch)))
            git(folder / "repository", "worktree", "prune")
    medians = {key: statistics.median(seconds[key] for seconds in rounds) for key in rounds[0]}
    print(f"{FILES:,} files, medians of {ROUNDS} rounds")
    for (what, baseline), median in medians.items():
        ratio = "" if what == baseline else f"{median / medians[baseline, baseline]:8.2f} x {baseline}"
        print(f"{what:<38}{median * 1000:9.1f} ms{ratio}")


if __name__ == "__main__":
    main()

"""The CPU of a turn whose request has 4 MiB, beside that of only sending those bytes.

    cargo build --release && clients/python/.venv/bin/python benches/long_request.py [TENTER...]

An agent reads Tenter's own source, 32 kB a turn, until its request has 4 MiB. Each later turn reads a short file.
The floor of `compare.py` then posts the last of those requests as often. An agent that only ever reads the short file
shows what a turn costs whatever its size.
"""

import argparse
import asyncio
import json
import os
import statistics
from collections import defaultdict
from collections.abc import Iterator

from compare import installed
from sessions import ENV, ROOT, TENTER, Json, cpu_ms, process, read_line, write_all
from stores import fresh_store, serving, to_its_end
from timed_model import timed_model

FILE_CHARACTERS = 32_000
TURNS = 100
CONFIG = {
    "fabric.md": "---\nbudget: {max_llm_calls: 1000}\nworkspaces: {files: {path: files}}\n---\n",
    "agents/reader/AGENT.md": "---\nkind: llm\ntools: [read_file]\n---\nRead.",
    "files/short.txt": "A short file.\n",
}


class Reader:
    """The model. It notes its caller's CPU time whenever a request of full size has arrived."""

    def __init__(self, full_bytes: int) -> None:
        self.full_bytes = full_bytes
        self.pid = 0
        self.turn = 0
        self.cpu: list[float] = []
        self.last_body = b""

    def answer(self, body: bytes) -> Iterator[Json]:
        self.turn += 1
        path = f"{self.turn}.txt"
        if len(body) >= self.full_bytes:
            self.cpu.append(cpu_ms(self.pid))
            self.last_body = body
            path = "short.txt"
        if len(self.cpu) > TURNS:
            yield {"content": "Done."}
            return
        function = {"name": "read_file", "arguments": json.dumps({"path": path})}
        yield {"tool_calls": [{"index": 0, "id": f"call_{self.turn}", "type": "function", "function": function}]}

    def cpu_of_a_turn(self) -> float:
        return (self.cpu[-1] - self.cpu[0]) / TURNS


def source_files(total_bytes: int) -> dict[str, str]:
    text = "".join(path.read_text() for path in sorted((ROOT / "src").rglob("*.rs"))) * 3
    starts = range(0, total_bytes + FILE_CHARACTERS, FILE_CHARACTERS)
    return {f"files/{number}.txt": text[start : start + FILE_CHARACTERS] for number, start in enumerate(starts, 1)}


async def of_tenter(binary: str, full_bytes: int) -> Reader:
    model = Reader(full_bytes)
    with timed_model(model.answer) as url, fresh_store(None) as store:
        write_all(store.home, CONFIG | source_files(full_bytes))
        async with serving(binary, store, "--llm-url", url) as server:
            model.pid = server.pid
            await to_its_end(server.spawn("reader"))
    return model


def of_floor(body: bytes) -> Reader:
    model = Reader(len(body))
    with timed_model(model.answer) as url, fresh_store(None) as store:
        (store.home / "body").write_bytes(body)
        with process(installed("floor"), cwd=store.home, env={**ENV, "OPENAI_BASE_URL": url}) as floor:
            assert floor.stdin
            model.pid = floor.pid
            read_line(floor)
            floor.stdin.write(f"post body {TURNS + 1}\n".encode())
            read_line(floor)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binaries", nargs="*", default=[TENTER], type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--bytes", type=int, default=4 << 20)
    args = parser.parse_args()
    samples: dict[str, list[float]] = defaultdict(list)
    for _ in range(args.rounds):
        for binary in args.binaries:
            samples[f"{binary}, with a small request"].append(asyncio.run(of_tenter(binary, 0)).cpu_of_a_turn())
            model = asyncio.run(of_tenter(binary, args.bytes))
            samples[binary].append(model.cpu_of_a_turn())
        samples["floor"].append(of_floor(model.last_body).cpu_of_a_turn())
    print("| | CPU ms per turn | Times the floor |\n|---|---|---|")
    for name, seen in samples.items():
        median = statistics.median(seen)
        print(f"| {name} | {median:.2f} | {median / statistics.median(samples['floor']):.2f} |")


if __name__ == "__main__":
    main()

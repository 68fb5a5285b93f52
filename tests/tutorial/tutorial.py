"""Follows the tutorial as a reader would, in a fresh folder. A block's info string says what is done with it.

markdown|yaml|json PATH   Is written to PATH, which the text before it must name.
sh                        Runs in the first terminal, and must exit 0.
sh server                 Runs in the second terminal, after Ctrl-C for what ran there.
sh systemd                Is not run. The command of the unit that it enables is started in its place.
sh untested               Is not run.
text output               Must match what the block before it printed.
text spans                Must be the tree of spans that the receiver got.
"""

import os
import re
import shlex
import signal
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, closing
from pathlib import Path

from page import Block, matches, read_blocks
from receiver import Receiver, Span
from terminal import TIMEOUT_S, Failure, Server, Shell

# The page's addresses, which the test replaces with free ones.
SERVER = "127.0.0.1:50051"
COLLECTOR = "127.0.0.1:4318"

# The blocks that the page's last section admits are not run.
NOT_RUN = 3


def received_paths(spans: list[Span]) -> list[list[str]]:
    """The names from the root down to each span. They are sorted, since siblings race."""
    by_id = {span.span_id: span for span in spans}

    def path(span: Span) -> list[str]:
        parent = by_id.get(span.parent_id)
        return [*(path(parent) if parent else []), span.name]

    return sorted(map(path, spans))


def shown_paths(tree: str) -> list[list[str]]:
    """The same for a tree that is indented by two spaces a level."""
    paths = []
    path: list[str] = []
    for line in tree.splitlines():
        depth = (len(line) - len(line.lstrip())) // 2
        path = [*path[:depth], line.strip()]
        paths.append(path)
    return sorted(paths)


class Reader:
    def __init__(self, binary: Path, root: Path, cleanup: ExitStack) -> None:
        self.home = root / "home"
        self.home.mkdir()
        (root / "bin").mkdir()
        (root / "bin/tenter").symlink_to(binary)
        # None of the caller's keys, proxies or TENTER_* settings get through.
        self.login_environment = {
            "HOME": str(self.home),
            "PATH": f"{root / 'bin'}:{os.environ['PATH']}",
            "TENTER_LISTEN": "127.0.0.1:0",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
        }
        self.cleanup = cleanup
        self.receiver = cleanup.enter_context(closing(Receiver()))
        self.shell = Shell(self.home, self.login_environment, root / "environment")
        self.server: Server | None = None
        self.server_address = "127.0.0.1:0"
        self.printed = ""

    def follow(self, block: Block) -> None:
        match block.language, block.tag:
            case (("markdown" | "yaml" | "json"), path) if path:
                self.save(path, block)
            case "sh", "":
                self.printed = self.shell.run(self.with_free_ports(block.text))
            case "sh", "server":
                self.serve_in_terminal(block.text)
            case "sh", "systemd":
                self.serve_as_unit(block.text)
            case "sh", "untested":
                self.printed = ""
            case "text", "output":
                if not matches(block.text, self.printed):
                    raise Failure(f"the page shows:\n{block.text}\nbut the output was:\n{self.printed}")
            case "text", "spans":
                self.check_spans(block.text)
            case _:
                raise Failure("the test does not know this kind of block")

    def with_free_ports(self, script: str) -> str:
        return script.replace(SERVER, self.server_address).replace(COLLECTOR, self.receiver.address)

    def save(self, path: str, block: Block) -> None:
        # A rendered page does not show the info string.
        if f"`{path}`" not in block.prose:
            raise Failure(f"the text before this block does not name `{path}`")
        (self.shell.folder / path).write_text(block.text)

    def serve_in_terminal(self, script: str) -> None:
        server = self.serve(["bash", "-c", self.with_free_ports(script)], self.shell.folder, {})
        console = server.wait_for(r"console at (\S+)")
        self.printed = server.output
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(console, timeout=TIMEOUT_S) as page:
            if page.headers.get_content_type() != "text/html":
                raise Failure(f"{console} is not a web page")

    def serve_as_unit(self, script: str) -> None:
        enabled = re.search(r"enable --now (\S+)", script)
        if not enabled:
            raise Failure("the block enables no unit")
        unit = (self.home / f".config/systemd/user/{enabled[1]}.service").read_text()
        settings = dict(re.findall(r"^(\w+)=(.*)$", unit, re.MULTILINE))
        variables = dict(word.split("=", 1) for word in shlex.split(settings["Environment"]))
        self.serve(shlex.split(settings["ExecStart"]), Path(settings["WorkingDirectory"]), variables)

    def serve(self, command: list[str], folder: Path, variables: dict[str, str]) -> Server:
        self.stop_server()
        self.server = Server(command, folder, self.login_environment | variables)
        self.cleanup.callback(self.server.kill)
        self.server_address = self.server.wait_for(r"listening on (\S+)")
        self.shell.environment["TENTER_SERVER"] = f"http://{self.server_address}"
        return self.server

    def stop_server(self) -> None:
        if self.server:
            self.server.stop()

    def check_spans(self, tree: str) -> None:
        spans = self.receiver.wait_for_root(TIMEOUT_S)
        received = received_paths(spans)
        if received != shown_paths(tree):
            raise Failure("the spans were:\n" + "\n".join(" > ".join(path) for path in received))
        if len({span.trace_id for span in spans}) != 1 or {span.service for span in spans} != {"tenter"}:
            raise Failure(f"the spans are not one trace of the service `tenter`: {spans}")


def main(binary: Path, page: Path) -> None:
    # Makes SIGTERM unwind, so that the servers are killed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    blocks = read_blocks(page.read_text())
    not_run = sum(block.tag in ("untested", "systemd") for block in blocks)
    if not_run != NOT_RUN:
        sys.exit(f"{page}: {not_run} blocks are not run. Say so in its last section, and in NOT_RUN.")
    with ExitStack() as cleanup:
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tenter-tutorial-")))
        reader = Reader(binary, root, cleanup)
        for block in blocks:
            try:
                reader.follow(block)
            except (Failure, OSError) as failure:
                sys.exit(f"{page}:{block.line}: {failure}")
        reader.stop_server()
    print(f"ok: followed {len(blocks) - not_run} blocks of {page.name}, and left out {not_run}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())

"""A private server for tests: its own port and data, and scripted replies in place of a model."""

import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from typing_extensions import Self

from tenter.client import AsyncClient, Client
from tenter.testing import binary
from tenter.testing.binary import Args, Replies, Workers
from tenter.tokens import TokenSource

_READY = "listening on "
_START_S = 150  # Longer than the server waits for its workers, so that it can say which one failed.
_STOP_S = 10


class Server:
    """`tenter serve CONFIG` for the length of a `with` block.

    The binary is `$TENTER_BIN`, or else that of the installed wheel `tenter-server`, or else `tenter` on PATH.

    `replies` are the entries of a script, or a script's file; by default the config's own model settings hold. Each of
    `workers` is a shell command or a list of arguments. `args` are further flags.
    """

    def __init__(
        self,
        config: str | Path,
        *,
        replies: Replies | None = None,
        workers: Workers = (),
        args: Args = (),
        listen: str = "127.0.0.1:0",
    ) -> None:
        self._command = [binary.find(), "serve", str(config), *binary.flags(args, workers)]
        self._replies = replies
        self._process: subprocess.Popen[str] | None = None
        self.address = listen
        """`HOST:PORT`. Once it has started, the port is the real one."""

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="tenter-"))
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    @property
    def log(self) -> str:
        """What the server and its workers have written to standard error."""
        return (self._folder / "log").read_text(errors="replace")

    def client(self, *, token: str | TokenSource = "") -> Client:
        """It takes no credentials from the environment, where they would be meant for another server."""
        return Client(self.url, token=token, ca="", client_cert="", client_key="")

    def async_client(self, *, token: str | TokenSource = "") -> AsyncClient:
        return AsyncClient(self.url, token=token, ca="", client_cert="", client_key="")

    def start(self) -> None:
        """After `kill` or `stop`, starts it again on the same port and data, so that its runs resume."""
        if self._process is not None:
            raise RuntimeError("the server is running")
        command = [*self._command, "--listen", self.address, "--data", str(self._folder / "data")]
        command += binary.script_flags(self._replies, self._folder)
        environment = binary.environment()
        with (self._folder / "log").open("ab") as log:
            self._process = process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, text=True
            )
        watchdog = threading.Timer(_START_S, process.kill)
        watchdog.start()
        try:
            ready = next((line for line in process.stdout or () if line.startswith(_READY)), None)
        finally:
            watchdog.cancel()
        if ready is None:
            self.kill()
            raise RuntimeError(f"the server did not start:\n{self.log}")
        self.address = ready.removeprefix(_READY).strip()

    def stop(self) -> None:
        """Shuts it down in good order, as SIGTERM does."""
        if self._process is not None:
            self._process.terminate()
            try:
                self._process.wait(_STOP_S)
            except subprocess.TimeoutExpired:
                self._process.terminate()  # A second signal ends the wait for work in flight.
                self._process.wait(_STOP_S)
            finally:
                self.kill()

    def kill(self) -> None:
        """Ends it at once, as a crash would."""
        if self._process is not None:
            with self._process as process:
                process.kill()
            self._process = None


@contextmanager
def serve(
    config: str | Path,
    *,
    replies: Replies | None = None,
    workers: Workers = (),
    args: Args = (),
) -> Iterator[Client]:
    """A client of a `Server` with these settings."""
    with Server(config, replies=replies, workers=workers, args=args) as server, server.client() as client:
        yield client

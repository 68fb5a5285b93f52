"""The reader's two terminals: one that runs commands in turn, and one that holds a server.

Each process gets a process group of its own, which is killed on every way out.
"""

import os
import re
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

TIMEOUT_S = 30


class Failure(Exception):
    """The product did not do what the page says."""


def start(command: list[str], folder: Path, environment: dict[str, str]) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        start_new_session=True,
    )


def kill_group(process: "subprocess.Popen[str]") -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Shell:
    """Runs scripts one after another, and carries the folder and the variables from each to the next."""

    def __init__(self, folder: Path, environment: dict[str, str], state_file: Path) -> None:
        self.folder = folder
        self.environment = dict(environment)
        self._state_file = state_file

    def run(self, script: str) -> str:
        command = ["bash", "-aeu", "-o", "pipefail", "-c", f'{script}\nenv -0 > "$0"', str(self._state_file)]
        process = start(command, self.folder, self.environment)
        try:
            output, _ = process.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise Failure(f"the commands took over {TIMEOUT_S} s") from None
        finally:
            kill_group(process)
        if process.returncode != 0:
            raise Failure(f"the commands exited {process.returncode}:\n{output}")
        self.environment = dict(entry.split("=", 1) for entry in self._state_file.read_text().split("\0") if entry)
        self.folder = Path(self.environment["PWD"])
        return output


class Server:
    """A command that serves until it is stopped."""

    def __init__(self, command: list[str], folder: Path, environment: dict[str, str]) -> None:
        self.output = ""
        self._has_ended = False
        self._printed = threading.Condition()
        self._process = start(command, folder, environment)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self._process.stdout or []:
            with self._printed:
                self.output += line
                self._printed.notify_all()
        with self._printed:
            self._has_ended = True
            self._printed.notify_all()

    def wait_for(self, pattern: str) -> str:
        """The first group of `pattern`, once the server has printed it."""
        with self._printed:
            self._printed.wait_for(lambda: self._has_ended or re.search(pattern, self.output), TIMEOUT_S)
            if found := re.search(pattern, self.output):
                return found[1]
        raise Failure(f"the server never printed `{pattern}`:\n{self.output}")

    def stop(self) -> None:
        """Sends what Ctrl-C sends, and requires an orderly exit."""
        os.killpg(self._process.pid, signal.SIGINT)
        try:
            code = self._process.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise Failure(f"the server did not stop:\n{self.output}") from None
        if code != 0:
            raise Failure(f"the server exited {code}:\n{self.output}")

    def kill(self) -> None:
        kill_group(self._process)

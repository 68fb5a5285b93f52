import asyncio
import contextlib
import os
import subprocess
import sys

import pytest

from support import PACKAGE
from support.driven import Driven
from tenter import AsyncClient, Client


@pytest.fixture(params=["sync", "asyncio"])
def connect(request):
    """Makes clients of each kind in turn, which all look blocking."""
    with contextlib.ExitStack() as stack:
        if request.param == "sync":
            yield lambda *args, **options: stack.enter_context(Client(*args, **options))
        else:
            loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
            yield lambda *args, **options: stack.enter_context(Driven(AsyncClient(*args, **options), loop))


class WorkerProcess(subprocess.Popen):
    """A worker of this folder, deployed on its own."""

    def __init__(self, log_file, url, program, settings):
        self._log_file = log_file
        environment = os.environ | {"TENTER_SERVER": url} | {name: str(value) for name, value in settings.items()}
        with log_file.open("w") as log:
            command = [sys.executable, PACKAGE / "tests/support" / program, "--verbose"]
            super().__init__(command, env=environment, stderr=log)

    @property
    def log(self):
        return self._log_file.read_text()


@pytest.fixture
def start_worker(tmp_path):
    started = []

    def start(url, program="sample_worker.py", **settings):
        started.append(WorkerProcess(tmp_path / f"worker{len(started)}.log", url, program, settings))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()

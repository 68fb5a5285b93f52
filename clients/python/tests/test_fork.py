"""A forked child works or is told why it cannot, it exits, and its parent goes on."""

import os
import subprocess
import sys

import pytest
from support import PACKAGE, SCENARIO

from tenter.testing import Server


@pytest.fixture(scope="module")
def fork():
    """Gives what the child printed, and how the parent's thread ended."""

    def run(parent, child):
        command = [
            sys.executable,
            "-W",
            "ignore::DeprecationWarning",
            "-m",
            "support.forker",
            server.url,
            parent,
            child,
        ]
        environment = os.environ | {"GRPC_VERBOSITY": "error"}
        done = subprocess.run(command, cwd=PACKAGE / "tests", env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        said, *after = done.stdout.splitlines()
        assert after[:2] == ["exit 0", "ok"], done.stdout
        return said, "".join(after[2:])

    with Server(SCENARIO) as server:
        yield run


@pytest.mark.parametrize("child", ["new", "new_asyncio", "inherited"])
@pytest.mark.parametrize("parent", ["unused", "used", "used_asyncio", "holding", "timed_out", "reading", "attending"])
def test_a_client_works_in_the_child(fork, parent, child):
    assert fork(parent, child)[0] == "ok"


@pytest.mark.parametrize("parent", ["holding", "timed_out", "reading"])
def test_a_parents_thread_can_be_read_in_the_child(fork, parent):
    assert fork(parent, "handle")[0] == "cancelled"


@pytest.mark.parametrize(
    ("parent", "child", "cause"),
    [
        ("tied", "new", "cancel_on_disconnect"),
        ("tied", "wait", "cancel_on_disconnect"),
        ("streaming", "inherited", "live output"),
        ("streaming", "wait", "live output"),
        ("holding_asyncio", "new", "AsyncClient"),
        ("holding_asyncio", "new_asyncio", "AsyncClient"),
    ],
)
def test_a_child_in_which_grpc_cannot_work_is_told_the_cause_and_the_remedy(fork, parent, child, cause):
    said, _ = fork(parent, child)
    assert cause in said and "`spawn` start method" in said


def test_callbacks_stay_with_the_parent(fork):
    assert "client.watch" in fork("attending", "wait")[0]


@pytest.mark.parametrize("parent", ["holding", "attending", "tied", "streaming"])
def test_closing_in_the_child_leaves_the_parents_run_going(fork, parent):
    said, end = fork(parent, "close")
    assert said == "closed" and "by the parent" in end

"""The cases of `tenter eval`, each to be run as a test of its own."""

import dataclasses
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tenter.testing import binary
from tenter.testing.binary import Args, Replies, Workers


@dataclass(frozen=True, kw_only=True)
class EvalResult:
    """How a case went, as `tenter eval --json` reports it."""

    name: str
    passed: bool
    failures: list[str]
    notes: list[str]
    output: str
    seconds: float
    run_ids: list[str]
    llm_calls: int
    tokens: int
    cost_usd: float


@dataclass(frozen=True)
class _Suite:
    """`tenter eval` on one file of cases."""

    command: list[str]
    replies: Replies | None
    # Cases are listed when tests are collected, and a test may have changed folder by the time that one runs.
    folder: Path = field(default_factory=Path.cwd)

    def run(self, *flags: str) -> list[dict[str, Any]]:
        with tempfile.TemporaryDirectory(prefix="tenter-") as scratch:
            done = subprocess.run(
                [*self.command, *binary.script_flags(self.replies, Path(scratch)), *flags],
                cwd=self.folder,
                env=binary.environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        log = done.stderr.decode(errors="replace")
        # 1 means that a case failed. With no lines at all, pytest would skip the test and report success.
        if done.returncode not in (0, 1) or not done.stdout:
            raise RuntimeError(f"`tenter eval` gave no result, and exited with {done.returncode}:\n{log}")
        sys.stderr.write(log)  # So that pytest shows a worker's traceback with the test that it failed.
        return [json.loads(line) for line in done.stdout.splitlines()]


@dataclass(frozen=True)
class EvalCase:
    """One of `eval_cases`. Its `str` is its name, to serve as a test's id."""

    name: str
    _suite: _Suite = field(repr=False)

    def __str__(self) -> str:
        return self.name

    def run(self, *args: str | Path) -> EvalResult:
        """Runs it with workers of its own, and returns how it went, passed or not. `args` are further flags."""
        lines = self._suite.run(f"--case={self.name}", *map(str, args))
        [line] = [line for line in lines if line["name"] == self.name]
        # A newer binary may report more.
        return EvalResult(**{known.name: line[known.name] for known in dataclasses.fields(EvalResult)})

    def check(self, *args: str | Path) -> EvalResult:
        """As `run`, but a case that fails raises an `AssertionError` with its failures."""
        __tracebackhide__ = True  # pytest then shows the test's own line.
        result = self.run(*args)
        if not result.passed:
            raise AssertionError("\n".join([f"the case `{self.name}` failed:", *result.failures]))
        return result


def eval_cases(
    config: str | Path, cases: str | Path, *, replies: Replies | None = None, workers: Workers = (), args: Args = ()
) -> list[EvalCase]:
    """The cases in the file `cases`, for `pytest.mark.parametrize`. Listing them starts no worker and asks no model.

    The other settings are as for `Server`, and hold for each case. A mistake in the file or the config raises a
    `RuntimeError` that says where it is.
    """
    suite = _Suite([binary.find(), "eval", str(config), str(cases), "--json", *binary.flags(args, workers)], replies)
    return [EvalCase(line["name"], suite) for line in suite.run("--list")]

"""How a test runs `tenter`: where it is, its environment, and the flags that its commands share."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from tenter.fields import listed

Args = Sequence[str | Path]
Workers = Sequence[str | Args]
"""Each is a shell command or a list of arguments."""
Replies = Sequence[Mapping[str, Any]] | str | Path
"""The entries of a script, or a script's file."""


def find() -> str:
    """`$TENTER_BIN`, or else the binary of the wheel `tenter-server`, or else `tenter` on PATH."""
    binary = os.environ.get("TENTER_BIN") or _from_wheel() or shutil.which("tenter")
    if not binary:
        raise FileNotFoundError(
            "there is no `tenter` binary: install the wheel `tenter-server` for this Python, put `tenter` on PATH, "
            "or set TENTER_BIN"
        )
    return binary


def _from_wheel() -> str | None:
    """The wheel's own record has the path, since its scripts folder is on PATH only in an activated environment."""
    try:
        files = metadata.files("tenter-server") or []
    except metadata.PackageNotFoundError:
        return None
    paths = (Path(file.locate()).resolve() for file in files if file.name in ("tenter", "tenter.exe"))
    # After `pip install --target`, the record names a place where the binary is not.
    return next((str(path) for path in paths if path.is_file()), None)


def environment() -> dict[str, str]:
    """A developer's own settings would point it at a real model or database."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TENTER_") or name == "TENTER_LOG"}


def flags(args: Args, workers: Workers) -> list[str]:
    words = list(map(str, listed("args", args)))
    for worker in listed("workers", workers):
        words += ["--worker", worker if isinstance(worker, str) else shlex.join(map(str, worker))]
    return words


def script_flags(replies: Replies | None, folder: Path) -> list[str]:
    """Entries are written to a file in `folder`."""
    if replies is None:
        return []
    if isinstance(replies, str | Path):
        return ["--script", str(replies)]
    file = folder / "replies.yaml"
    file.write_text(json.dumps({"replies": list(map(dict, replies))}, ensure_ascii=False), "utf-8")
    return ["--script", str(file)]

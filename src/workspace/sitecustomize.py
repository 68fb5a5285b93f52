"""Makes Python import a workspace's modules from Tenter's copy, wherever an editable install points.

Python runs this at its start, after the `.pth` files. `copies.json` beside it lists the workspaces.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType

HERE = os.path.dirname(__file__)
with open(os.path.join(HERE, "copies.json"), encoding="utf-8") as listing:
    WORKSPACES = json.load(listing)


def is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(os.path.realpath(folder) + os.sep)


def in_copy(path: str) -> str:
    """The copy's counterpart of one of the user's own files, and any other path as it is."""
    real = os.path.realpath(path)
    for workspace in WORKSPACES:
        original = workspace["original"]
        installed = [sys.prefix, sys.base_prefix, *(os.path.join(original, one) for one in workspace["shared"])]
        inside = [folder for folder in installed if is_within(os.path.realpath(folder), original)]
        if is_within(real, original) and not any(is_within(real, folder) for folder in inside):
            return os.path.normpath(os.path.join(workspace["copy"], os.path.relpath(real, original)))
    return path


class FromCopy:
    """Some editable installs add a finder of their own, and no folder to the path."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (one for one in sys.meta_path if not isinstance(one, FromCopy) and hasattr(one, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.origin is None or not spec.has_location:
            return spec
        moved = in_copy(spec.origin)
        if moved == spec.origin:
            return spec
        if not os.path.exists(moved):
            raise ModuleNotFoundError(f"No module named {name!r} in the copy", name=name)
        return spec_from_file_location(name, moved)


sys.path[:] = [in_copy(folder) for folder in sys.path]
sys.meta_path.insert(0, FromCopy())

# The environment may have a module of this name too, which this one hides.
hidden = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != HERE])
if hidden and hidden.loader:
    hidden.loader.exec_module(module_from_spec(hidden))

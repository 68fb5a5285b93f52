"""Python values as JSON, for clients and workers alike."""

import sys
from typing import Any

import pydantic_core

from tenter.fields import listed
from tenter.turns import Turn, to_messages

# Programs of release 0.1.0 may import `Turn`, `listed` and `to_messages` from here.
__all__ = ["Turn", "listed", "plain", "to_json", "to_messages"]


def to_json(value: object) -> str:
    """Takes Pydantic models, dataclasses, dates and NumPy values too. JSON has no NaN or infinity, so they are null."""
    return pydantic_core.to_json(value, by_alias=True, inf_nan_mode="null", fallback=plain).decode()


def plain(value: Any) -> Any:
    """The built-in equivalent of a NumPy or pandas value."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if (pandas := sys.modules.get("pandas")) and value is pandas.NA:
        return None
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")

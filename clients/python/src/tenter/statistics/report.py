"""What a component found, and how numbers are put into words and JSON."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

# The checks of assumptions keep this level whatever `alpha` a step tests its effects at.
DIAGNOSTIC_ALPHA = 0.05
MAX_FINDINGS = 6
_MAX_LISTED = 5


@dataclass(frozen=True)
class Dropped:
    """The rows that an analysis left out."""

    count: int = 0
    account: str = ""
    """How many and why, as it follows the word `dropped`."""

    @property
    def room(self) -> int:
        """How many findings fit beside the one about these rows."""
        return MAX_FINDINGS - bool(self.count)


@dataclass(frozen=True)
class Report:
    """A step's result, the same in words, and the tables for its output ports."""

    result: Mapping[str, Any]
    n_used: int
    headline: str
    findings: list[str]
    warnings: list[str]
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    dropped: Dropped = Dropped()

    def description(self) -> list[str]:
        """The headline, then the findings."""
        first = [f"Dropped {self.dropped.account}"] if self.dropped.count else []
        return [self.headline, *first, *self.findings[: self.dropped.room]]

    def as_json(self) -> dict[str, Any]:
        """The whole result, with null for every number that is not finite."""
        first = [f"dropped {self.dropped.account}"] if self.dropped.count else []
        return {
            "warnings": first + self.warnings,
            "n_used": self.n_used,
            "n_dropped": self.dropped.count,
            **_plain(self.result),
        }


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def figure(number: float) -> str:
    """A number for a sentence: four significant digits, or all before the point."""
    if not math.isfinite(number):
        return "undefined"
    return f"{number:.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:.4g}"


def p_text(p: float) -> str:
    """A p-value for a sentence."""
    if math.isnan(p):
        return "p undefined"
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.3g}"


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as `1 row` or `2 rows`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(items: Iterable[str]) -> str:
    """The first few items, so that a wide table does not make an endless sentence."""
    every = list(items)
    shown = ", ".join(every[:_MAX_LISTED])
    return shown if len(every) <= _MAX_LISTED else f"{shown} and {len(every) - _MAX_LISTED} more"

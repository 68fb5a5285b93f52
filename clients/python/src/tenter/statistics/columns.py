"""Reading a table's columns as numbers and as levels."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from typing_extensions import Self

from tenter.statistics.failures import bad_data

Floats: TypeAlias = NDArray[np.float64]
Kind: TypeAlias = Literal["boolean", "numeric", "datetime", "categorical", "text"]

MAX_LEVELS = 30
# A relative difference below this is taken for a rounding error.
ROUNDING = 1e-12


def kind_of(column: pd.Series) -> Kind:
    """The server's word for what a column holds."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categorical"
    if pd.api.types.is_bool_dtype(column):
        return "boolean"
    if pd.api.types.is_numeric_dtype(column):
        return "numeric"
    # Times with several offsets are objects.
    return "datetime" if pd.api.types.infer_dtype(column) in ("datetime64", "datetime") else "text"


def floats(columns: pd.Series | pd.DataFrame) -> Floats:
    """Numeric columns as an array, with NaN where a cell is missing."""
    return np.asarray(columns.astype("float64"), dtype=np.float64)


def labels(column: pd.Series) -> list[str]:
    """Each cell of a complete column, spelt as a level."""
    if kind_of(column) == "boolean":
        return ["true" if cell else "false" for cell in column]
    if kind_of(column) == "datetime":
        return iso_dates(as_written(column))
    if kind_of(column) == "numeric":
        return [str(cell).removesuffix(".0") for cell in column]
    return [str(cell) for cell in column]


def as_written(times: pd.Series) -> pd.DatetimeIndex:
    """What the local clocks showed, without the offsets."""
    if times.dtype == object:
        return pd.DatetimeIndex([time.tz_localize(None) for time in times])
    return pd.DatetimeIndex(times).tz_localize(None)


def iso_dates(moments: pd.DatetimeIndex) -> list[str]:
    """ISO 8601, without the time of day if none of them has one or an offset."""
    are_days = moments.tz is None and bool((moments == moments.normalize()).all())
    return [moment.date().isoformat() if are_days else moment.isoformat() for moment in moments]


@dataclass(frozen=True)
class Factor:
    """A complete column as its sorted levels, and each row's place among them."""

    name: str
    levels: list[str]
    codes: NDArray[np.intp]

    @classmethod
    def of(cls, rows: pd.DataFrame, name: str) -> Self:
        """Fails unless the column has between two and `MAX_LEVELS` levels."""
        cells = labels(rows[name])
        levels = sorted(set(cells), key=float if kind_of(rows[name]) == "numeric" else str)
        if len(levels) < 2:
            raise bad_data("single_level", f"`{name}` has only one level in the complete rows")
        if len(levels) > MAX_LEVELS:
            raise bad_data("too_many_levels", f"`{name}` has {len(levels)} levels, and {MAX_LEVELS} is the most")
        place = {level: i for i, level in enumerate(levels)}
        return cls(name, levels, np.array([place[cell] for cell in cells], dtype=np.intp))

    def indicators(self) -> Floats:
        """One column of ones and zeros for each level."""
        return np.eye(len(self.levels))[self.codes]

"""Tables to and from pandas, which is imported only once a table needs it."""

import json
import re
import sys
from datetime import timedelta, timezone
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tenter.encoding import to_json
from tenter.v1.worker_service_pb2 import Frame, FrameColumn

if TYPE_CHECKING:
    import pandas as pd


_OFFSET = re.compile(r"[T ][\d:.]+([+-])([01]\d|2[0-3]):?([0-5]\d)?(:\d\d)?$")

KEEP_OFFSETS = object()
"""In `Annotated[pd.DataFrame, KEEP_OFFSETS]`, it asks for times with the offsets that they were written with."""


def is_table_type(kind: object, *names: str) -> bool:
    """Whether `kind` is one of these classes of pandas: by default, `DataFrame` or `Series`."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(kind, type):
        return False
    return any(base is getattr(pandas, name) for base in kind.__mro__ for name in names or ("DataFrame", "Series"))


def as_dataframe(table: Any) -> "pd.DataFrame":
    """Tenter's tables have no index, so a named one becomes columns and any other is dropped."""
    is_series = is_table_type(type(table), "Series")
    frame: pd.DataFrame = table.to_frame("value" if table.name is None else table.name) if is_series else table
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(level=named) if named else frame


def to_frame(table: Any) -> Frame:
    def cells(column: "pd.Series[Any]") -> str:
        return to_json([None if missing else cell for cell, missing in zip(column, column.isna(), strict=True)])

    columns = as_dataframe(table).items()
    return Frame(columns=[FrameColumn(name=str(name), cells=cells(column)) for name, column in columns])


def to_columns(frame: Frame) -> dict[str, list[Any]]:
    return {column.name: json.loads(column.cells) for column in frame.columns}


def to_native(frame: Frame) -> "pd.DataFrame | dict[str, list[Any]]":
    return to_dataframe(frame) if find_spec("pandas") else to_columns(frame)


def to_dataframe(frame: Frame, *, keep_offsets: bool = False) -> "pd.DataFrame":
    """Each column's dtype follows the kind that the server gave it. Times are in UTC, with no zone.

    With `keep_offsets`, a column that has an offset other than UTC holds objects, since no dtype has several offsets.
    """
    import pandas as pd

    def series(column: FrameColumn) -> "pd.Series[Any]":
        cells = json.loads(column.cells)
        match column.kind:
            case "numeric":
                whole = all(isinstance(cell, int) for cell in cells)
                return pd.Series(cells, dtype="int64" if whole else "float64")
            case "boolean":
                return pd.Series(cells, dtype="boolean" if None in cells else "bool")
            case "categorical":
                return pd.Series(cells, dtype="category")
            case "datetime":
                # Offsets may differ within a column, and a few of its cells may be no dates at all.
                times = pd.to_datetime(pd.Series(cells, dtype=object), format="ISO8601", errors="coerce", utc=True)
                zones = [_zone_of(cell) for cell in cells] if keep_offsets else []
                if any(zone.utcoffset(None) for zone in zones):
                    local = [
                        None if pd.isna(time) else time.tz_convert(zone)
                        for time, zone in zip(times, zones, strict=True)
                    ]
                    return pd.Series(local, dtype=object)
                return times.dt.tz_localize(None)
            case _:
                return pd.Series(cells)

    return pd.DataFrame({column.name: series(column) for column in frame.columns})


def _zone_of(cell: object) -> timezone:
    if not (found := _OFFSET.search(str(cell))):
        return timezone.utc
    sign, hours, minutes, _ = found.groups("0")
    return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))

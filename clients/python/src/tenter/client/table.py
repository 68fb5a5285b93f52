"""A table file, with the settings that say how to read it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from typing_extensions import Self, Unpack

from tenter.client.options import enum, names
from tenter.fields import build
from tenter.v1 import types_pb2 as pb

if TYPE_CHECKING:
    import pandas as pd

TableFormat = Literal["csv", "tsv", "xlsx", "parquet"]
DateOrder = Literal["day_first", "month_first", "year_first"]

FORMATS: dict[TableFormat, pb.TableFormat.ValueType] = {
    "csv": pb.TABLE_FORMAT_CSV,
    "tsv": pb.TABLE_FORMAT_TSV,
    "xlsx": pb.TABLE_FORMAT_XLSX,
    "parquet": pb.TABLE_FORMAT_PARQUET,
}
_FORMAT_NAMES = {number: name for name, number in FORMATS.items()}
_DATE_ORDERS: dict[int, DateOrder] = {
    pb.DATE_ORDER_DAY_FIRST: "day_first",
    pb.DATE_ORDER_MONTH_FIRST: "month_first",
    pb.DATE_ORDER_YEAR_FIRST: "year_first",
}


class TableSettings(TypedDict, total=False):
    separator: str | None
    header_line: int | None
    no_header: bool
    first_data_line: int | None
    last_data_line: int | None
    sheet: str | int | None
    decimal_mark: Literal[".", ","] | None
    date_order: DateOrder | None
    missing_values: Sequence[str] | None
    encoding: str | None


@dataclass(frozen=True)
class Table:
    """A table file, as it was saved. The server works out from the file each setting that is `None`."""

    format: TableFormat
    data: bytes = field(repr=False)
    _: KW_ONLY
    separator: str | None = None
    """CSV and TSV: one ASCII character."""
    header_line: int | None = None
    """The line or row that names the columns, from 1."""
    no_header: bool = False
    """The columns are `column_1`, `column_2` and so on."""
    first_data_line: int | None = None
    """The first line or row of data. Those between the header and it, such as units, are not read."""
    last_data_line: int | None = None
    """The last line or row of data; it may be past the end. None up to it is skipped as a note or a total."""
    sheet: str | int | None = None
    """XLSX: a sheet's name, or else its number from 1. It is kept as text."""
    decimal_mark: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    missing_values: Sequence[str] | None = None
    """They replace the usual ones, such as `NA`. With an empty list, only blanks are missing."""
    encoding: str | None = None
    """CSV and TSV: a label of the WHATWG Encoding Standard, such as `windows-1252`."""

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise ValueError(f"a table's format is one of {', '.join(FORMATS)}, not {self.format!r}")
        for name in ("header_line", "first_data_line", "last_data_line"):
            if getattr(self, name) == 0:
                raise ValueError(f"`{name}` counts from 1")
        # In the form that the server returns, so that a table equals its round trip and can be hashed.
        for name, value in _from_wire(self._settings()).items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        given = "".join(f", {one.name}={getattr(self, one.name)!r}" for one, _ in self._settings().ListFields())
        return f"Table(format={self.format!r}{given})"

    @classmethod
    def read(cls, path: str | PathLike[str], **settings: Unpack[TableSettings]) -> Self:
        """Reads a file, whose suffix gives the format."""
        suffix = Path(path).suffix.lower().removeprefix(".")
        if suffix not in FORMATS:
            raise ValueError(f"{path} is not a .csv, .tsv, .xlsx or .parquet file; use Table(format, data)")
        return cls(suffix, Path(path).read_bytes(), **settings)

    def to_pandas(self, **options: Any) -> "pd.DataFrame":
        """Reads it with pandas, by its settings. The reader gets `options`, such as `sep=";"`, which override them.

        A table that a worker made is in Parquet, for which pandas needs pyarrow.
        """
        from tenter.client.table_to_pandas import read

        return read(self, options)

    def _settings(self) -> pb.TableSettings:
        return build(
            pb.TableSettings,
            separator=self.separator,
            header_line=self.header_line,
            no_header=self.no_header,
            first_data_line=self.first_data_line,
            last_data_line=self.last_data_line,
            sheet=self.sheet,
            decimal_mark=self.decimal_mark,
            date_order=enum("date_order", pb.DateOrder, "DATE_ORDER_", self.date_order),
            missing_values=names("missing_values", self.missing_values),
            encoding=self.encoding,
        )


def encode_table(table: Table) -> pb.Table:
    settings = table._settings()
    # During a rolling upgrade a server refuses a table that has settings, so empty ones are left out.
    given = settings if settings.ListFields() else None
    return build(pb.Table, format=FORMATS[table.format], data=table.data, settings=given)


def decode_table(*pieces: pb.Table) -> Table:
    data = b"".join(piece.data for piece in pieces)
    return Table(_FORMAT_NAMES[pieces[0].format], data, **_from_wire(pieces[0].settings))


def _from_wire(settings: pb.TableSettings) -> dict[str, Any]:
    return {
        "separator": settings.separator or None,
        "header_line": settings.header_line or None,
        "no_header": settings.no_header,
        "first_data_line": settings.first_data_line or None,
        "last_data_line": settings.last_data_line or None,
        "sheet": settings.sheet or None,
        "decimal_mark": settings.decimal_mark or None,
        "date_order": _DATE_ORDERS.get(settings.date_order),
        "missing_values": tuple(settings.missing_values.names) if settings.HasField("missing_values") else None,
        "encoding": settings.encoding or None,
    }

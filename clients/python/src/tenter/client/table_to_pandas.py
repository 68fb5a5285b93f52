"""Reads a `Table` with pandas, by its settings. What they leave open is left to pandas."""

import io
import re
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import webencodings

from tenter.client.table import DateOrder, Table
from tenter.client.table_lines import Lines

_DATE = re.compile(r"\s*(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})([ T].*)?")
# The places of the year, the month and the day.
_PLACES = {"day_first": (2, 1, 0), "month_first": (2, 0, 1), "year_first": (0, 1, 2)}


def read(table: Table, options: Mapping[str, Any]) -> pd.DataFrame:
    frame = _read_file(table, options)
    if table.no_header and not options.keys() & {"header", "names"}:
        frame = frame.rename(columns=lambda place: f"column_{place + 1}")
    if options.keys() & {"dtype", "converters"}:
        return frame
    # pandas' own `thousands` would make a number of `01.02.2024`, and its `dayfirst` would turn ISO dates round.
    if (mark := table.decimal_mark) and not options.keys() & {"decimal", "thousands"}:
        frame = _converted(frame, lambda cells: _numbers(cells, mark))
    if (order := table.date_order) and "parse_dates" not in options:
        frame = _converted(frame, lambda cells: _dates(cells, order))
    return frame


def _read_file(table: Table, options: Mapping[str, Any]) -> pd.DataFrame:
    if table.format == "parquet":
        typed = pd.read_parquet(io.BytesIO(table.data), **options)
        return typed.mask(typed.isin(table.missing_values)) if table.missing_values else typed

    lines = Lines.of(table, options)
    settings: dict[str, Any] = lines.sheet_options() if table.format == "xlsx" else {}
    if table.no_header:
        settings["header"] = None
    if table.decimal_mark:
        settings["decimal"] = table.decimal_mark
    if table.missing_values is not None:
        settings |= {"keep_default_na": False, "na_values": ["", *table.missing_values]}
    if table.separator and "delimiter" not in options:
        settings |= {"sep": table.separator, "skipinitialspace": table.separator == " "}
    if table.sheet and table.format == "xlsx" and "sheet_name" not in options:
        with pd.ExcelFile(io.BytesIO(table.data), engine=options.get("engine")) as book:
            sheet = str(table.sheet)
            is_number = sheet not in book.sheet_names and sheet.isdecimal() and int(sheet) > 0
        settings["sheet_name"] = int(sheet) - 1 if is_number else sheet
    reader = {"csv": "read_csv", "tsv": "read_table", "xlsx": "read_excel"}[table.format]
    frame: pd.DataFrame = getattr(pd, reader)(_source(table, lines, options), **{**settings, **options})
    return frame


def _source(table: Table, lines: Lines, options: Mapping[str, Any]) -> io.BytesIO | io.StringIO:
    if table.format == "xlsx":
        return io.BytesIO(table.data)
    if table.encoding and "encoding" not in options:
        # Python's names differ: to the web, `latin1` is windows-1252.
        text = webencodings.decode(table.data, table.encoding, errors="strict")[0]
    elif lines.are_all:
        return io.BytesIO(table.data)
    else:
        text = table.data.decode(options.get("encoding") or "utf-8-sig", options.get("encoding_errors") or "strict")
    separator = options.get("delimiter") or options.get("sep") or table.separator
    return io.StringIO(lines.cut(text, separator or ("\t" if table.format == "tsv" else ",")))


def _converted(frame: pd.DataFrame, convert: Callable[["pd.Series[Any]"], "pd.Series[Any]"]) -> pd.DataFrame:
    """Converts each column of text. One for which `convert` raises `ValueError` stays as it is."""
    for name, column in frame.items():
        if pd.api.types.is_string_dtype(column.dtype) and column.notna().any():
            try:
                frame[name] = convert(column.dropna()).reindex(column.index)
            except ValueError:
                continue
    return frame


def _numbers(cells: "pd.Series[Any]", mark: str) -> "pd.Series[Any]":
    group = "," if mark == "." else "."
    grouped = re.compile(rf"[-+]?([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{mark}]\d+)?")

    def plain(cell: object) -> object:
        if isinstance(cell, str) and grouped.fullmatch(cell.strip()):
            return cell.replace(group, "").replace(mark, ".")
        if isinstance(cell, int | float) and not isinstance(cell, bool):
            return cell
        raise ValueError(cell)

    return pd.to_numeric(cells.map(plain))


def _dates(cells: "pd.Series[Any]", order: DateOrder) -> "pd.Series[Any]":
    parts = [_date_parts(str(cell), order) for cell in cells]
    # As the server does: a short year is in 1940 to 2039, unless the column only runs on from the 2020s.
    short = [year for year, _ in parts if year < 100]
    pivot = 69 if any(20 <= year < 40 for year in short) and max(short) < 69 else 40
    written = [f"{year + (0 if year >= 100 else 1900 if year >= pivot else 2000)}{rest}" for year, rest in parts]
    return pd.to_datetime(pd.Series(written, index=cells.index), format="mixed")


def _date_parts(cell: str, order: DateOrder) -> tuple[int, str]:
    """The year, and all that follows it in ISO 8601."""
    if not (found := _DATE.fullmatch(cell)):
        raise ValueError(cell)
    numbers = found.group(1, 3, 4)
    year, month, day = (numbers[place] for place in _PLACES["year_first" if len(numbers[0]) == 4 else order])
    # pandas would read an impossible month as the day.
    if len(year) not in (2, 4) or int(month) > 12:
        raise ValueError(cell)
    return int(year), f"-{month:0>2}-{day:0>2}{found[5] or ''}"

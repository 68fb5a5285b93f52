"""A table's settings: as the server gets and returns them, and as pandas follows them."""

import io
import sys

import pandas as pd
import pytest
from support import write_config

from tenter import Table
from tenter.client.values import to_value
from tenter.testing import serve

GERMAN = "Umsätze\n\nOrt;Tag;Preis\nKöln;01.02.2024;1.234,5\nNA;03.04.2024;k.A.\n".encode("cp1252")
SETTINGS = {
    "separator": ";",
    "header_line": 3,
    "decimal_mark": ",",
    "date_order": "month_first",
    "missing_values": ["k.A."],
    "encoding": "latin1",
}
WORKER = """
import tenter
worker = tenter.Worker("cells")
@worker.function
def cells(data: dict[str, list]) -> dict[str, list]:
    return data
worker.main([])
"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    config = write_config(tmp_path_factory.mktemp("config"), {"cells": {"kind": "function", "function": "cells"}})
    with serve(config, workers=[[sys.executable, "-c", WORKER]]) as client:
        yield client


def columns(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def test_the_server_follows_the_settings_of_a_file_and_returns_them(client, tmp_path):
    (tmp_path / "sales.CSV").write_bytes(GERMAN)
    table = Table.read(tmp_path / "sales.CSV", **SETTINGS)

    result = client.spawn("Read.", inputs={"data": table}).result()

    assert result.output == {"Ort": ["Köln", "NA"], "Tag": ["2024-01-02", "2024-03-04"], "Preis": [1234.5, None]}
    assert client.get_value(result.run_id, "data") == table == Table("csv", GERMAN, **SETTINGS)


@pytest.mark.parametrize("missing_values", [None, []])
def test_the_server_returns_unset_and_empty_apart_in_a_table_of_many_pieces(client, missing_values):
    table = Table("csv", (b"x" * 1000 + b",1\n") * 2500, no_header=True, missing_values=missing_values)
    assert client.get_value(client.spawn("Read.", inputs={"data": table}).id, "data") == table


def test_the_servers_notes_say_how_a_table_was_read(client):
    notes = client.spawn("Read.", inputs={"data": Table("csv", b"a;b\nx;1,5\ny;2,25\n")}).result().notes
    assert any(note.startswith("input `data`: ") and "decimal comma" in note for note in notes)


@pytest.mark.parametrize(
    "cells",
    [
        {"region": ["NA", "EU", None], "sales": [1.5, None, 3.0]},
        {"dose": pd.Categorical(["None", "5", "10"]), "n": [1, 2, 3]},
        {"size": ["-", "5", "10"], "n": [1, 2, 3]},
        {"7": [1, 2, 3], "3": [4, 5, 6]},
        {"a;b": ["c;d", "e;f", "g;h"]},
        {"pair": ["1,5", "2,25", "3,1"], "x": [1.234, 2.345, 3.456]},
    ],
)
def test_the_server_reads_a_dataframe_as_it_was(client, cells):
    frame = pd.DataFrame(cells)
    result = client.spawn("Read.", inputs={"data": frame}).result()
    assert result.output == columns(frame)
    assert columns(client.get_value(result.run_id, "data").to_pandas()) == columns(frame)


def test_an_ordinary_dataframe_or_table_goes_without_settings():
    frame = pd.DataFrame({"the city": ["Oslo; east", "unknown", None], "heat": [1.5, None, 2]})
    assert not to_value(frame).table.HasField("settings")
    assert not to_value(Table("csv", b"a\n1\n")).table.HasField("settings")


@pytest.mark.parametrize(
    ("table", "settings", "expected"),
    [
        (
            GERMAN,
            SETTINGS,
            {"Ort": ["Köln", "NA"], "Tag": list(pd.to_datetime(["2024-01-02", "2024-03-04"])), "Preis": [1234.5, None]},
        ),
        (b"1  2\n3 4\n", {"no_header": True, "separator": " "}, {"column_1": [1, 3], "column_2": [2, 4]}),
        (b"a,b\nNA,\n", {"missing_values": []}, {"a": ["NA"], "b": [None]}),
        (b'a\n"1,234.5"\n2\n', {"decimal_mark": "."}, {"a": [1234.5, 2]}),
        (b"a;b\n01.02.2024;1,5\n", {"separator": ";", "decimal_mark": ","}, {"a": ["01.02.2024"], "b": [1.5]}),
        (b"a\n\x80\n", {"encoding": "iso-8859-1"}, {"a": ["€"]}),
        ("a\né\n".encode("utf-16"), {"encoding": "windows-1252"}, {"a": ["é"]}),
        (b"a\n01/02/03 10:30\n", {"date_order": "day_first"}, {"a": [pd.Timestamp("2003-02-01 10:30")]}),
        (b"a\n01/02/03\n", {"date_order": "year_first"}, {"a": [pd.Timestamp("2001-02-03")]}),
        (b"a\n6/17/47\n", {"date_order": "month_first"}, {"a": [pd.Timestamp("1947-06-17")]}),
        (
            b"a,b\n2024-01-02,1.20.30\n",
            {"date_order": "day_first"},
            {"a": [pd.Timestamp(2024, 1, 2)], "b": ["1.20.30"]},
        ),
    ],
)
def test_pandas_follows_the_settings(table, settings, expected):
    assert columns(Table("csv", table, **settings).to_pandas()) == expected


def test_options_for_pandas_override_the_settings():
    table = Table("csv", b"a;b\n1.000;2\n", separator="|", decimal_mark=",")
    assert columns(table.to_pandas(delimiter=";", dtype=str)) == {"a": ["1.000"], "b": ["2"]}


@pytest.mark.parametrize(("sheet", "expected"), [("Costs", 2), (2, 2), ("1", 3)])
def test_pandas_finds_a_sheet_by_its_name_or_else_its_number(sheet, expected):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        for number, name in enumerate(["Sales", "Costs", "1"], 1):
            pd.DataFrame({"n": [number]}).to_excel(writer, sheet_name=name, index=False, startrow=1)
    assert columns(Table("xlsx", book.getvalue(), sheet=sheet, header_line=2).to_pandas()) == {"n": [expected]}


def test_pandas_follows_the_settings_of_parquet():
    data = pd.DataFrame({"day": ["01/02/2024", "?"]}).to_parquet()
    table = Table("parquet", data, date_order="day_first", missing_values=["?"])
    assert columns(table.to_pandas()) == {"day": [pd.Timestamp(2024, 2, 1), None]}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"date_order": "dmy"}, "`date_order` is one of day_first"),
        ({"missing_values": "NA"}, "`missing_values` takes a list"),
        ({"header_line": 0}, "`header_line` counts from 1"),
        ({"header_line": "2"}, "`header_line` takes a whole number"),
    ],
)
def test_a_mistaken_setting_is_explained(settings, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        Table("csv", b"", **settings)


def test_a_file_of_another_kind_is_no_table():
    with pytest.raises(ValueError, match=r"notes\.txt"):
        Table.read("notes.txt")

"""Writes a DataFrame as a CSV `Table`, which says how it was written unless the frame is plainly ordinary.

During a rolling upgrade a server refuses a table that has settings, so an ordinary frame goes without.
"""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tenter.client.table import Table

if TYPE_CHECKING:
    import pandas as pd

# The server or pandas takes these for no value in any column.
_MISSING = re.compile(r"(?i:n/?a|-?nan|null|<na>|#n/?a|#[a-z/0]+[!?])|None|\\N")
# The server takes these for no value among numbers or dates.
_MISSING_AMONG_VALUES = re.compile(
    r"(?i:n\.[ad]\.|nat|\(null\)|none|nil|unknown|missing|-?inf(inity)?)|[-.:?\u2013\u2014…]{1,3}"
)
_SEPARATOR = re.compile(r"[;|\t]")
_COMMA_IN_NUMBER = re.compile(r"\W?[\d.]+,\d[\d,.]*\W*")
# Any other name could pass for a value, such as `true`, `7` or `Jan 2024`.
_PLAIN_NAME = re.compile(r"(?i)(?!(true|false)$)[^\W\d](?!.*\b\d).*")
_LABEL_OF_TOTAL_OR_NOTE = re.compile(r"(?i)\b(tota|subtota|gesamt|(sum|summe|all|overall|average|mean)\b)|[^\W\d] ?:")
_PAST_THE_END = 2**32 - 1


def to_table(frame: "pd.DataFrame") -> Table:
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([_joined(levels) for levels in frame.columns], axis="columns")
    data = frame.to_csv(index=False).encode()
    if b"\r" in data:
        # Some versions of Python quote a carriage return only if lines end with one.
        data = frame.to_csv(index=False, lineterminator="\r\n").encode()
    if any(_doubts_about_columns(frame)) or any(_doubts_about_rows(frame)):
        return Table(
            "csv", data, separator=",", header_line=1, last_data_line=_PAST_THE_END, decimal_mark=".", missing_values=[]
        )
    return Table("csv", data)


def _joined(levels: Iterable[object]) -> str:
    return " ".join(filter(None, map(str, levels)))


def _texts(column: "pd.Series[Any]") -> set[str]:
    return set() if column.dtype.kind in "biufmM" else {str(cell).strip() for cell in column.dropna()} - {""}


def _shape(text: str) -> tuple[bool, ...]:
    """Equal for texts of one sort, such as two words or two numbers."""
    return text[0].isalpha(), any(map(str.isalpha, text)), any(map(str.isdigit, text))


def _doubts_about_columns(frame: "pd.DataFrame") -> Iterator[bool]:
    """Each is whether the server could guess one thing wrong."""
    is_alone = len(frame.columns) == 1
    has_fractions = any(dtype.kind == "f" for dtype in frame.dtypes)
    for name, column in frame.items():
        yield not _PLAIN_NAME.fullmatch(str(name))
        yield bool(_SEPARATOR.search(str(name))) or (is_alone and " " in str(name))
        texts = _texts(column)
        yield any(map(_MISSING.fullmatch, texts))
        words = set(filter(_MISSING_AMONG_VALUES.fullmatch, texts))
        yield bool(words) and all(any(map(str.isdigit, text)) for text in texts - words)
        # A word among numbers or dates could make its row pass for a header or a note.
        yield len({_shape(text) for text in texts}) > 1
        # With no other column, nothing tells a text from a note or from several fields.
        yield is_alone and bool(texts)
        # A text such as `1,5` would make thousands of another column's `1.234`.
        yield has_fractions and any(map(_COMMA_IN_NUMBER.fullmatch, texts))


def _doubts_about_rows(frame: "pd.DataFrame") -> Iterator[bool]:
    """These are wider than the server's rules for the rows that it skips, so that they need not follow each change."""
    if frame.empty:
        return
    first = frame.iloc[:, 0]
    labels = _texts(first)
    # A row with no first cell could be an empty one that sets notes apart, or a sum with no label.
    yield bool(first.isna().any()) or (bool(labels) and any(not str(cell).strip() for cell in first))
    # A row's first text tells a comment, units, a rule or the header again.
    yield str(first.name).strip() in labels or not all(label[0].isalnum() for label in labels)
    # Texts that repeat across one of the first rows could pass for half of a header of two rows.
    for row in frame.head(2).itertuples(index=False, name=None):
        texts = [cell.strip() for cell in row if isinstance(cell, str)]
        yield len(set(texts)) < len(texts)
    last = [text for cell in frame.iloc[-1].dropna() if (text := str(cell).strip())]
    yield len(last) < min(2, len(frame.columns)) or bool(_LABEL_OF_TOTAL_OR_NOTE.search(last[0]))

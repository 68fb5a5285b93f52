"""Writes a DataFrame as a CSV `Table`, which says how it was written only if a reader could guess wrong.

During a rolling upgrade a server refuses a table that has settings, so an ordinary frame goes without.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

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


def to_table(frame: "pd.DataFrame") -> Table:
    data = frame.to_csv(index=False).encode()
    if any(_doubts(frame)):
        return Table("csv", data, separator=",", header_line=1, decimal_mark=".", missing_values=[])
    return Table("csv", data)


def _doubts(frame: "pd.DataFrame") -> Iterator[bool]:
    is_alone = len(frame.columns) == 1
    has_fractions = any(dtype.kind == "f" for dtype in frame.dtypes)
    for name, column in frame.items():
        # A name that is a number could pass for data.
        yield not any(map(str.isalpha, str(name)))
        yield bool(_SEPARATOR.search(str(name))) or (is_alone and " " in str(name))
        if column.dtype.kind in "biufmM":
            continue
        texts = {cell.strip() for cell in column if isinstance(cell, str)}
        yield any(map(_MISSING.fullmatch, texts))
        words = set(filter(_MISSING_AMONG_VALUES.fullmatch, texts))
        yield bool(words) and all(any(map(str.isdigit, text)) for text in texts - words)
        yield is_alone and any(map(_SEPARATOR.search, texts))
        # A text such as `1,5` would make thousands of another column's `1.234`.
        yield has_fractions and any(map(_COMMA_IN_NUMBER.fullmatch, texts))

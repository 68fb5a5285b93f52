"""Which lines of a `Table` pandas is to read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from typing_extensions import Self

from tenter.client.table import Table

_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Lines:
    """Each counts from 1."""

    start: int
    has_header: bool
    first_data: int
    last_data: int | None

    @classmethod
    def of(cls, table: Table, options: Mapping[str, Any]) -> Self:
        """An option for pandas that says where to begin, or where to end, overrides the settings that do."""
        start, first = (None, None) if "skiprows" in options else (table.header_line, table.first_data_line)
        last = None if options.keys() & {"nrows", "skipfooter"} else table.last_data_line
        # Text has no more lines than bytes, so a DataFrame's table need not be searched for its end.
        if last and table.format != "xlsx" and last > len(table.data):
            last = None
        return cls(start or 1, not table.no_header, first or 1, last)

    @property
    def are_all(self) -> bool:
        return self.start == self.first_data == 1 and self.last_data is None

    def sheet_options(self) -> dict[str, Any]:
        below_header = self.start + self.has_header
        first = max(self.first_data, below_header)
        skipped = [*range(self.start - 1), *range(below_header - 1, first - 1)]
        return {"skiprows": skipped or None, "nrows": self.last_data and max(self.last_data - first + 1, 0)}

    def cut(self, text: str, separator: str) -> str:
        """pandas counts records and not lines, so its own options would go wrong after a cell of several lines."""
        if self.are_all:
            return text
        if self.start > 1:
            text = "".join(_LINE_END.split(text, self.start - 1)[self.start - 1 :])
        quoted = rf'(?<![^{re.escape(separator)}\r\n])"[^"]*(?:""[^"]*)*"'
        kept, line, needs_header = [], self.start, self.has_header
        for found in re.finditer(rf'(?:[^"\r\n]+|{quoted}|")*(?:\r\n?|\n|\Z)', text):
            if self.last_data and line > self.last_data:
                break
            if needs_header or line >= self.first_data:
                kept.append(found[0])
            needs_header = needs_header and not found[0].strip()
            line += len(_LINE_END.findall(found[0]))
        return "".join(kept)

"""Leaves out the rows that an analysis cannot use, and says what that cost."""

from collections.abc import Sequence
from itertools import compress

import pandas as pd

from tenter.statistics.columns import labels
from tenter.statistics.report import Dropped, counted, listed


def complete_rows(
    table: pd.DataFrame, names: Sequence[str], factors: Sequence[str] = ()
) -> tuple[pd.DataFrame, Dropped]:
    """Those columns, in the rows where none of them is missing. A level that `factors` lose is named."""
    used = table[list(names)]
    rows = used.dropna()
    if len(rows) == len(used):
        return rows, Dropped()
    causes = listed(f"{name} ({count})" for name, count in used.isna().sum().items() if count)
    count = len(used) - len(rows)
    account = f"{count} of {counted(len(used), 'row')} for missing values in {causes}"
    is_kept = used.notna().all(axis=1)
    if lost := [f"{name}[{level}]" for name in factors for level in _lost_levels(used[name], is_kept)]:
        account += f"; no row is left of {listed(lost)}"
    return rows, Dropped(count, account)


def _lost_levels(column: pd.Series, is_kept: pd.Series) -> list[str]:
    present = column.dropna()
    cells = labels(present)
    return sorted(set(cells) - set(compress(cells, is_kept[column.notna()])))

"""Writes the Parquet files beside it. It needs pandas, pyarrow and polars."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl

here = Path(__file__).parent
days = pd.to_datetime(["2024-01-17", "1949-12-17"])
pd.DataFrame(
    {
        "bytes": [b"abc", b"def"],
        "binary": [b"\xff\x00", b"\xff\x01"],
        "month": days.to_period("M"),
        "quarter": days.to_period("Q"),
        "fiscal": days.to_period("Y-MAR"),
        "week": days.to_period("W"),
        "day": days.to_period("D"),
        "berlin": pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Berlin"),
        "code": [Decimal(12345678901234567891), Decimal(12345678901234567892)],
        "lap": pd.to_timedelta([90, 5], unit="s").as_unit("s"),
    }
).to_parquet(here / "pandas.parquet")

new_year = pl.Series([datetime.fromisoformat("2024-01-01")])
zones = {"berlin": "Europe/Berlin", "utc": "UTC"}
pl.DataFrame({name: new_year.dt.replace_time_zone(zone) for name, zone in zones.items()}).write_parquet(
    here / "polars.parquet"
)

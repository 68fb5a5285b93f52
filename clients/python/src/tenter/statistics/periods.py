"""Puts dated values on a regular grid of periods."""

from typing import Literal, TypeAlias

import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from tenter.errors import Failure
from tenter.statistics.columns import as_written
from tenter.statistics.failures import bad_data, bad_params

Aggregate: TypeAlias = Literal["mean", "sum", "last"]

MIN_PERIODS = 12
MAX_PERIODS = 100_000

_ALIASES = "h, D, B, W, MS, QS or YS"
_BY_GAP_IN_DAYS = ((1, "D"), (8, "W"), (31, "MS"), (92, "QS"))
# By type, so that `W-WED` is as weekly as `W`.
_CYCLES = (
    (offsets.Hour, 24),
    (offsets.Day, 7),
    (offsets.BusinessDay, 5),
    (offsets.Week, 52),
    ((offsets.MonthBegin, offsets.MonthEnd, offsets.BusinessMonthBegin, offsets.BusinessMonthEnd), 12),
    ((offsets.QuarterBegin, offsets.QuarterEnd, offsets.BQuarterBegin, offsets.BQuarterEnd), 4),
)


def timeline(times: pd.Series, freq: str | None) -> pd.DatetimeIndex:
    """The times as they are to be divided into periods.

    Days and longer periods follow the local calendar. Shorter ones are measured in the last time's offset, so that a
    change of the clocks neither skips an hour nor repeats one.
    """
    local = as_written(times)
    if (zone := times.max().tzinfo) is None:
        return local
    instants = pd.DatetimeIndex(pd.to_datetime(times, utc=True)).tz_convert(zone)
    distinct = instants.unique().sort_values()
    step = _parse(freq) if freq is not None else to_offset(pd.infer_freq(distinct)) if len(distinct) > 2 else None
    return instants if isinstance(step, offsets.Tick) and step.nanos < pd.Timedelta(days=1).value else local


def on_grid(dated: pd.Series, freq: str | None, aggregate: Aggregate) -> tuple[pd.Series, offsets.BaseOffset]:
    """One value for each period, NaN where it has none, and the periods' frequency."""
    series = dated.groupby(level=0).agg(aggregate)
    times = pd.DatetimeIndex(series.index)
    if freq is None and len(times) > 2 and (regular := pd.infer_freq(times)):
        step = to_offset(regular)
    else:
        step = _by_median_gap(times) if freq is None else _parse(freq)
        series = _resampled(series, step, aggregate)

    if len(series) < MIN_PERIODS:
        message = f"{MIN_PERIODS} periods are needed, and at the frequency {step.freqstr} the dates span {len(series)}"
        raise bad_data("too_few_periods", message)
    if len(series) > MAX_PERIODS:
        raise _too_many(step)
    return series, step


def usual_cycle(step: offsets.BaseOffset) -> int | None:
    """How many periods make the day, week or year that such data usually repeats over."""
    units = next((units for kind, units in _CYCLES if isinstance(step, kind)), 0)
    return units // step.n if units > step.n and units % step.n == 0 else None


def _parse(freq: str) -> offsets.BaseOffset:
    try:
        step = to_offset(freq)
    except (ValueError, OverflowError):
        step = None
    # Business hours would need the user's own opening times.
    if step is None or step.n < 1 or isinstance(step, offsets.BusinessHour):
        raise bad_params("bad_frequency", f"`{freq}` is no usable frequency; use a pandas alias such as {_ALIASES}")
    return step


def _by_median_gap(times: pd.DatetimeIndex) -> offsets.BaseOffset:
    days = times.to_series().diff().median() / pd.Timedelta(days=1) if len(times) > 1 else 1
    return to_offset(next((alias for most, alias in _BY_GAP_IN_DAYS if days <= most), "YS"))


def _resampled(series: pd.Series, step: offsets.BaseOffset, aggregate: Aggregate) -> pd.Series:
    # Resampling allocates every period, and a year of milliseconds would exhaust the memory.
    nanoseconds = (series.index[-1] - series.index[0]).total_seconds() * 1e9
    if isinstance(step, offsets.Tick) and nanoseconds > MAX_PERIODS * step.nanos:
        raise _too_many(step)
    try:
        periods = series.resample(step)
    except (ValueError, ArithmeticError) as error:
        raise bad_params("bad_frequency", f"the dates cannot be divided into periods of {step.freqstr}") from error
    # Without the mask, the sum of an empty period would pass for an observed zero.
    return periods.agg(aggregate).where(periods.count() > 0)


def _too_many(step: offsets.BaseOffset) -> Failure:
    message = f"at the frequency {step.freqstr} the dates span more than {MAX_PERIODS} periods"
    return bad_data("bad_frequency", f"{message}; set a coarser `freq`")

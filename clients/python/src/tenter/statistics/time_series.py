"""Stationarity, trend and season of one series, and an ARIMA forecast."""

import math
import warnings
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from tenter.statistics.columns import ROUNDING, Floats, floats, iso_dates
from tenter.statistics.dropping import complete_rows
from tenter.statistics.failures import bad_data, bad_params
from tenter.statistics.params import Alpha, Params
from tenter.statistics.periods import Aggregate, on_grid, timeline, usual_cycle
from tenter.statistics.report import DIAGNOSTIC_ALPHA, Report, counted, figure, p_text

RESULT_FIELDS = (
    *("start", "end", "freq", "n_periods", "adf_statistic", "adf_p_value", "stationary"),
    *("trend_strength", "seasonal_strength", "arima_order", "arima_aic", "forecast"),
)

_STRONG_SEASON = 0.6


class TimeSeriesParams(Params):
    """The parameters of `time_series`."""

    time_col: str
    value_col: str
    freq: str | None = None
    aggregate: Aggregate = "mean"
    period: int | None = Field(default=None, ge=2, le=366)
    horizon: int = Field(default=12, ge=0, le=365)
    order: list[Annotated[int, Field(ge=0, le=12)]] = Field(default=[1, 1, 1], min_length=3, max_length=3)
    alpha: Alpha = 0.05


def time_series(params: TimeSeriesParams, data: pd.DataFrame) -> Report:
    """Analyses the values as one series with a value for every period."""
    rows, dropped = complete_rows(data, [params.time_col, params.value_col])
    if rows.empty:  # The server counts a cell that is no date, such as `soon`, as present.
        raise bad_data("too_few_periods", f"no row has both a date and a value of `{params.value_col}`")
    dated = pd.Series(floats(rows[params.value_col]), index=timeline(rows[params.time_col], params.freq))
    series, step = on_grid(dated, params.freq, params.aggregate)
    values, times = floats(series.interpolate()), pd.DatetimeIndex(series.index)
    _check(values, params)

    start, end = iso_dates(times[[0, -1]])
    if times.tz:  # The clocks may have changed since the first time.
        start = times[0].tz_convert(rows[params.time_col].min().tzinfo).isoformat()
    result = {
        "start": start,
        "end": end,
        "freq": step.freqstr,
        "n_periods": len(values),
        **_stationarity(values),
        **_strengths(values, params.period or usual_cycle(step)),
        **_arima(values, _following(times[-1], step, params.horizon), params),
    }
    verdict = {True: "stationary", False: "not shown to be stationary", None: "of unknown stationarity"}
    return Report(
        result=result,
        n_used=len(rows),
        dropped=dropped,
        headline=(
            f"{params.value_col} over {len(values)} periods at the frequency {step.freqstr} "
            f"is {verdict[result['stationary']]} (ADF {p_text(result['adf_p_value'])})"
        ),
        findings=list(_findings(result, params)),
        warnings=list(_warnings(result, int(series.isna().sum()), params)),
    )


def _check(values: Floats, params: TimeSeriesParams) -> None:
    if np.ptp(values) <= ROUNDING * np.abs(values).max():
        raise bad_data("constant_column", f"`{params.value_col}` is the same in every period")
    if params.period and len(values) < 2 * params.period:
        message = f"a `period` of {params.period} needs {2 * params.period} periods, and there are {len(values)}"
        raise bad_data("period_too_long", message)
    if len(values) <= sum(params.order) + 2:
        raise bad_data("too_many_terms", f"{len(values)} periods are too few for the `order` {params.order}")


def _stationarity(values: Floats) -> dict[str, Any]:
    from statsmodels.tsa.stattools import adfuller

    statistic = p = math.nan
    # A straight line leaves the test's regression nothing but rounding errors to judge by.
    if np.diff(values).std() > ROUNDING * np.abs(values).max():
        test = adfuller((values - values.mean()) / values.std(), regression="c", autolag="AIC")
        statistic, p = float(test[0]), float(test[1])
    return {"adf_statistic": statistic, "adf_p_value": p, "stationary": None if math.isnan(p) else p < DIAGNOSTIC_ALPHA}


def _strengths(values: Floats, period: int | None) -> dict[str, float]:
    from statsmodels.tsa.seasonal import STL

    if period is None or len(values) < 2 * period:
        return {"trend_strength": math.nan, "seasonal_strength": math.nan}
    parts = STL(values, period=period, robust=True).fit()

    def strength(component: Floats) -> float:
        total = np.var(component + parts.resid)
        return max(0.0, float(1 - np.var(parts.resid) / total)) if total > ROUNDING * values.var() else 0.0

    return {"trend_strength": strength(parts.trend), "seasonal_strength": strength(parts.seasonal)}


def _following(last: pd.Timestamp, step: pd.offsets.BaseOffset, count: int) -> list[str]:
    try:
        return iso_dates(pd.date_range(last, periods=count + 1, freq=step)[1:])
    except (ValueError, OverflowError, NotImplementedError) as error:
        raise bad_params("value_error", f"a `horizon` of {count} ends beyond the calendar") from error


def _arima(values: Floats, future: list[str], params: TimeSeriesParams) -> dict[str, Any]:
    from statsmodels.tsa.arima.model import ARIMA

    # The optimiser's tolerances and the prior of the first state are absolute, so they suit values near unit scale.
    differences = params.order[1]
    centre = values.mean()
    scale = max(np.diff(values, differences).std(), 1e-6 * values.std())
    try:
        with warnings.catch_warnings():
            # Where the search began is no caveat on where it ended.
            warnings.filterwarnings("ignore", ".*starting parameters")
            fit = ARIMA((values - centre) / scale, order=tuple(params.order)).fit()
    except np.linalg.LinAlgError as error:
        raise bad_data("fit_failed", f"ARIMA could not be fitted; try a lower `order` than {params.order}") from error

    forecast = []
    if future:
        predicted = fit.get_forecast(len(future))
        points = centre + scale * np.column_stack([predicted.predicted_mean, predicted.conf_int(alpha=params.alpha)])
        forecast = [
            {"time": time, "mean": mean, "lower": lower, "upper": upper}
            for time, (mean, lower, upper) in zip(future, points, strict=True)
        ]
    aic_in_own_units = fit.aic + 2 * (len(values) - differences) * math.log(scale)
    return {"arima_order": params.order, "arima_aic": aic_in_own_units, "forecast": forecast}


def _findings(result: dict[str, Any], params: TimeSeriesParams) -> Iterator[str]:
    if not math.isnan(result["trend_strength"]):
        yield f"Trend strength {result['trend_strength']:.2f}, seasonal strength {result['seasonal_strength']:.2f}"
    for last in result["forecast"][-1:]:
        interval = f"{100 * (1 - params.alpha):g}% interval {figure(last['lower'])} to {figure(last['upper'])}"
        yield f"Forecast for {last['time']}: {figure(last['mean'])} ({interval})"


def _warnings(result: dict[str, Any], gaps: int, params: TimeSeriesParams) -> Iterator[str]:
    if gaps:
        yield f"values were interpolated for {gaps} of {counted(result['n_periods'], 'period')}"
    if math.isnan(result["trend_strength"]):
        yield "trend and season were not separated, which takes two full cycles of a known `period`"
    if result["stationary"] is False and params.order[1] == 0:
        yield "the series may not be stationary, and `order` does not difference it"
    if result["seasonal_strength"] > _STRONG_SEASON:
        yield f"the season is strong ({result['seasonal_strength']:.2f}), and the forecast does not model it"

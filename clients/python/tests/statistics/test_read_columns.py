"""Columns that the server reads as numbers or dates, in the parts of factors and times."""

import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from support import write_config

from tenter import Table
from tenter.frames import to_dataframe
from tenter.testing import serve
from tenter.v1.worker_service_pb2 import Frame, FrameColumn

HINTS = {"response": "y", "factors": ["group"]}
AGENTS = {
    "guessing": {"kind": "planner", "backend": "stats_rules"},
    "grouping": {"kind": "planner", "backend": "stats_rules", "options": {"hints": HINTS}},
    "hourly": {"kind": "pipeline", "pipeline": "hourly"},
    "monthly": {"kind": "pipeline", "pipeline": "monthly"},
    "model": {"kind": "pipeline", "pipeline": "model"},
}
STEPS = {
    "hourly": "component: time_series, params: {time_col: t, value_col: y, freq: h}",
    "monthly": "component: time_series, params: {time_col: t, value_col: y, freq: MS}",
    "model": "component: linear_model, params: {response: y, predictors: [group]}",
}


@pytest.fixture(scope="module")
def analyse(tmp_path_factory):
    """Sends the columns as a CSV file, and gives the agent's output."""
    config = write_config(tmp_path_factory.mktemp("config"), AGENTS, root="guessing", skill_dirs=["skills"])
    for name, step in STEPS.items():
        (config / "skills" / name).mkdir(parents=True)
        (config / "skills" / name / "SKILL.md").write_text(
            f"---\nname: {name}\nversion: 1.0.0\nkind: pipeline\ndescription: Runs one step.\n"
            "inputs: {data: {type: dataframe}}\n"
            f"steps: [{{id: step, {step}, inputs: {{data: $inputs.data}}}}]\n---\nRuns one step.\n"
        )

    def run(profile, **columns):
        table = Table("csv", pd.DataFrame(columns).to_csv(index=False).encode())
        result = client.spawn("Analyse.", profile=profile, inputs={"data": table}).result()
        assert result.ok, (result.error, result.output)
        return result.output

    with serve(config, workers=[[sys.executable, "-m", "tenter.statistics"]]) as client:
        yield run


def in_berlin(start, periods, freq):
    return [moment.isoformat() for moment in pd.date_range(start, periods=periods, freq=freq, tz="Europe/Berlin")]


def outline(series):
    return series["start"], series["end"], series["n_periods"], series["forecast"][0]["time"]


@pytest.mark.parametrize(
    ("freq", "spelling", "expected"),
    [
        ("M", "%Y-%m", ("1949-01-01", "1960-12-01", 144, "1961-01-01")),
        ("M", "%b %Y", ("1949-01-01", "1960-12-01", 144, "1961-01-01")),
        ("Q", "%YQ%q", ("1949-01-01", "1960-10-01", 48, "1961-01-01")),
    ],
)
def test_months_and_quarters_are_forecast(analyse, rng, freq, spelling, expected):
    periods = pd.period_range("1949-01", "1960-12", freq=freq)
    years = np.linspace(0, 12, len(periods), endpoint=False)
    passengers = 110 * np.exp(years / 8) * (1 + 0.15 * np.sin(2 * np.pi * years)) + rng.normal(0, 3, len(periods))

    series = analyse("guessing", t=periods.strftime(spelling), y=passengers.round())["results"]["time_series"]

    assert outline(series) == expected
    assert series["seasonal_strength"] > 0.6


@pytest.mark.parametrize(
    ("freq", "count", "expected"),
    [
        ("MS", 24, ("2024-01-01", "2025-12-01", 24, "2026-01-01")),
        ("D", 366, ("2024-01-01", "2024-12-31", 366, "2025-01-01")),
    ],
)
def test_days_and_months_follow_the_local_calendar(analyse, rng, freq, count, expected):
    output = analyse("guessing", t=in_berlin("2024-01-01", count, freq), y=rng.normal(size=count))

    assert outline(output["results"]["time_series"]) == expected
    assert "interpolated" not in str(output["results"])


def test_days_are_gathered_into_their_local_months(analyse, rng):
    series = analyse("monthly", t=in_berlin("2024-01-01", 366, "D"), y=rng.normal(size=366))["results"]["step"]

    assert outline(series) == ("2024-01-01", "2024-12-01", 12, "2025-01-01")


@pytest.mark.parametrize(("profile", "step"), [("guessing", "time_series"), ("hourly", "step")])
@pytest.mark.parametrize(
    ("start", "end", "following"),
    [
        ("2024-03-30T00:00:00+01:00", "2024-04-01T00:00:00+02:00", "2024-04-01T01:00:00+02:00"),
        ("2024-10-26T00:00:00+02:00", "2024-10-27T22:00:00+01:00", "2024-10-27T23:00:00+01:00"),
    ],
)
def test_hours_stay_evenly_spaced_when_the_clocks_change(analyse, rng, profile, step, start, end, following):
    series = analyse(profile, t=in_berlin(start[:10], 48, "h"), y=rng.normal(size=48))["results"][step]

    assert outline(series) == (start, end, 48, following)
    assert "interpolated" not in str(series["warnings"])


@pytest.mark.parametrize(
    ("written", "levels"),
    [
        (["10%", "5%", "7.5%"], ["5", "7.5", "10"]),
        (["$100", "$20", "$5"], ["5", "20", "100"]),
        (["2024-03", "2024-01", "2024-02"], ["2024-01-01", "2024-02-01", "2024-03-01"]),
    ],
)
def test_numbers_and_dates_name_the_groups_of_an_anova(analyse, rng, written, levels):
    output = analyse("grouping", group=written * 3, y=rng.normal(size=9))

    assert list(output["results"]["anova"]["group_means"]["group"]) == levels


def test_weeks_are_forecast(analyse, rng):
    weeks = [f"2024-W{week:02}" for week in range(1, 21)]

    series = analyse("guessing", t=weeks, y=rng.normal(size=20))["results"]["time_series"]

    assert outline(series) == ("2024-01-01", "2024-05-13", 20, "2024-05-20")


@pytest.mark.parametrize("months", [["2024-01", "2024-04"], in_berlin("2024-01-01", 2, "3MS")])
def test_a_predictor_of_dates_is_a_factor(analyse, rng, months):
    y = rng.normal(size=10)

    _, april = analyse("model", group=months * 5, y=y)["results"]["step"]["coefficients"]

    assert (april["term"], april["estimate"]) == ("group[2024-04-01]", approx(y[1::2].mean() - y[::2].mean()))


def test_the_plan_says_what_was_guessed(analyse, rng):
    plan = analyse("guessing", x=rng.normal(size=30), y=[*range(29), "lots"])["plan"]

    assert "response `x`. Passed over for the response: `y` (is text)" in plan["steps"][0]["rationale"]


def test_other_workers_get_times_in_utc_without_a_zone():
    cells = '["2024-01-01T00:00:00+01:00", "2024-07-01T00:00:00+02:00", "2024-07-01T00:00:00Z"]'
    times = to_dataframe(Frame(columns=[FrameColumn(name="t", kind="datetime", cells=cells)])).t

    assert list(times) == [datetime(2023, 12, 31, 23), datetime(2024, 6, 30, 22), datetime(2024, 7, 1)]

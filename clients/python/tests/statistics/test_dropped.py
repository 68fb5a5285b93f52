import numpy as np
import pandas as pd
import pytest

from tenter.statistics.anova import AnovaParams, anova
from tenter.statistics.clustering import ClusteringParams, clustering
from tenter.statistics.computing import compute
from tenter.statistics.linear_model import LinearModelParams, linear_model
from tenter.statistics.pca import PcaParams, pca
from tenter.statistics.summary import SummaryParams, summary
from tenter.statistics.time_series import TimeSeriesParams, time_series

ANOVA = (anova, AnovaParams(response="y", factors=["element"]))
MODEL = (linear_model, LinearModelParams(response="y", predictors=["x", "element"]))
ANALYSES = [
    ANOVA,
    MODEL,
    (pca, PcaParams(features=["x", "y"])),
    (clustering, ClusteringParams(features=["x", "y"], k=7)),
    (time_series, TimeSeriesParams(time_col="day", value_col="y")),
]


@pytest.fixture
def table(rng):
    return pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=40),
            "element": pd.Categorical(np.resize(["K", "Na", "Ca", "Mg"], 40)),
            **{name: rng.normal(size=40) for name in "xy"},
            "unused": np.nan,
        }
    )


@pytest.mark.parametrize("analysis", [*ANALYSES, (summary, SummaryParams())])
def test_a_complete_table_loses_nothing(table, analysis):
    step = compute(*analysis, table)

    assert (step.result["n_used"], step.result["n_dropped"]) == (40, 0)
    assert "dropped" not in str([step.result["warnings"], step.description])


@pytest.mark.parametrize("analysis", ANALYSES)
def test_dropped_rows_are_counted_and_their_columns_named(table, analysis):
    table.loc[[3, 4], "y"] = None

    step = compute(*analysis, table)

    assert (step.result["n_used"], step.result["n_dropped"]) == (38, 2)
    assert step.result["warnings"][0] == "dropped 2 of 40 rows for missing values in y (2)"
    assert step.description[1] == "Dropped 2 of 40 rows for missing values in y (2)"
    assert len(step.description) <= 7


@pytest.mark.parametrize("analysis", [ANOVA, MODEL])
def test_a_level_that_is_lost_is_named(table, analysis):
    table.loc[table.element == "Na", "y"] = None
    table.loc[[0, 1], "element"] = None

    step = compute(*analysis, table)

    assert step.result["warnings"][0] == (
        "dropped 11 of 40 rows for missing values in y (10), element (2); no row is left of element[Na]"
    )
    assert "element[Na]" in step.description[1]

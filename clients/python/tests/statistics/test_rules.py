import numpy as np
import pandas as pd
import pytest

from tenter import PlanRequest
from tenter.statistics.rules import stats_rules

COMPONENTS = ("summary", "linear_model", "anova", "time_series", "pca", "clustering")


def plan(inputs, offered=COMPONENTS, goal="Explain the sales.", **options):
    catalog = [{"name": name} for name in offered]
    return stats_rules(PlanRequest(goal, inputs, {}, catalog, {}, options, "", []))


def steps(table, **more):
    return {step["id"]: step["params"] for step in plan({"data": table}, **more)["steps"]}


@pytest.fixture
def table(rng):
    return pd.DataFrame(
        {
            "open": np.resize([True, False], 40),
            "till": pd.Categorical([f"till {i % 31}" for i in range(40)]),
            "shop": pd.Categorical(np.resize(["a", "b", "c"], 40)),
            "day": pd.date_range("2024-01-01", periods=40),
            **{name: rng.normal(size=40) for name in ("price", "staff", "rain", "sales")},
            "constant": 1,
            "sparse": np.resize([1, 2, np.nan], 40),
        }
    )


def test_it_plans_every_analysis_on_the_usable_columns_of_the_first_table(table):
    planned = plan({"notes": "text", "shops": table, "other": table[:1]})

    assert {step["id"]: step["params"] for step in planned["steps"]} == {
        "summary": {},
        "regression": {"response": "sales", "predictors": ["price", "staff", "rain", "shop"]},
        "anova": {"response": "sales", "factors": ["shop"]},
        "time_series": {"time_col": "day", "value_col": "sales"},
        "pca": {"features": ["price", "staff", "rain"]},
        "clusters": {},
    }
    assert [step["inputs"] for step in planned["steps"]] == [{"data": "$inputs.shops"}] * 5 + [{"matrix": "pca.scores"}]
    assert (planned["objective"], planned["outputs"]) == ("Explain the sales.", {"cluster_labels": "clusters.labels"})


def test_hints_replace_the_guesses(table):
    hinted = steps(table, hints={"response": "price", "features": ["rain", "price"], "factors": ["open", "shop"]})

    assert hinted["regression"] == {"response": "price", "predictors": ["rain", "open"]}
    assert hinted["anova"]["factors"] == ["open", "shop"]
    assert hinted["clusters"] == {"features": ["rain", "price"]}
    assert list(steps(table, hints={"features": [], "factors": []})) == ["summary", "time_series"]


def test_the_regression_takes_eight_features_at_most(rng):
    wide = pd.DataFrame(rng.normal(size=(30, 12)), columns=list("abcdefghijkl"))

    assert steps(wide)["regression"] == {"response": "l", "predictors": list("abcdefgh")}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (4, ["summary"]),
        (7, ["summary", "anova", "pca"]),
        (11, ["summary", "regression", "anova", "pca"]),
        (19, ["summary", "regression", "anova", "time_series", "pca"]),
    ],
)
def test_steps_that_need_more_rows_are_left_out(table, rows, expected):
    assert list(steps(table.drop(columns=["till", "sparse"])[:rows])) == expected


def test_dates_with_more_gaps_than_a_time_series_allows_are_passed_over(table):
    table.loc[:2, "day"] = None

    assert "time_series" not in steps(table)


def test_it_keeps_to_the_catalogue(table):
    assert steps(table, offered=["clustering"]) == {"clusters": {"features": ["price", "staff", "rain"]}}


def test_a_goal_too_short_for_a_plan_is_replaced(table):
    assert plan({"shops": table}, goal="?")["objective"] == "Analyse shops"


def test_what_it_cannot_plan_for(table, refused):
    with refused("data", "no_dataframe"):
        plan({"notes": "text"})
    with refused("data", "column_not_found", "`sale`"):
        steps(table, hints={"response": "sale"})
    with refused("params", "invalid_params", "options.hints.target"):
        steps(table, hints={"target": "sales"})


def rationale(table, **more):
    return plan({"data": table}, **more)["steps"][0]["rationale"]


def test_the_plan_says_which_columns_were_guessed_and_which_passed_over(table):
    assert rationale(table.assign(profit="a lot")) == (
        "Guessed: response `sales`; features `price`, `staff`, `rain`; factors `shop`; time_col `day`. "
        "Passed over for the response: `constant` (has one value), `sparse` (is 32% missing), `profit` (is text). "
        "Set `options.hints` to choose."
    )
    assert "response" not in rationale(table, hints={"response": "price"})


def test_a_hinted_response_that_cannot_be_one_is_not_replaced(table):
    assert "regression" not in steps(table, hints={"response": "shop"})
    assert "The response `shop` is categorical" in rationale(table, hints={"response": "shop"})


def test_a_numeric_column_that_is_hinted_as_a_factor_gets_no_other_part(table):
    hinted = steps(table.assign(dose=np.resize([5, 10], 40)), hints={"factors": ["dose"]})

    assert hinted["regression"] == {"response": "sales", "predictors": ["price", "staff", "rain", "dose"]}

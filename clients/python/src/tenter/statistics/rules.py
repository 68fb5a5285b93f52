"""The planner `stats_rules`, which needs no model: it plans every analysis that the table's columns allow."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, ValidationError

from tenter.statistics.columns import MAX_LEVELS, Kind, kind_of
from tenter.statistics.failures import bad_data
from tenter.statistics.report import listed
from tenter.worker import PlanRequest
from tenter.worker.misfit import misfit

# One step that breaks a constraint of its SKILL.md gets the whole plan refused, so none of these may be laxer.
_MIN_ROWS = {"summary": 1, "linear_model": 8, "anova": 6, "time_series": 12, "pca": 5, "clustering": 20}
_MAX_MISSING = 0.3
_MAX_MISSING_TIMES = 0.05
_MAX_NUMERIC_PREDICTORS = 8

# A step's id, its component and its parameters.
_Step = tuple[str, str, dict[str, Any]]


class Hints(BaseModel):
    """`options.hints`: the parts that columns play, where the guess from their order would be wrong."""

    model_config = ConfigDict(extra="forbid")

    response: str | None = None
    features: list[str] | None = None
    factors: list[str] | None = None
    time_col: str | None = None


def stats_rules(request: PlanRequest) -> dict[str, Any]:
    """Plans for the first table among the inputs. The goal has no say in the steps."""
    tables = {name: value for name, value in request.inputs.items() if isinstance(value, pd.DataFrame)}
    if not tables:
        raise bad_data("no_dataframe", "`stats_rules` plans for a table, and none of the inputs is one")
    name, table = next(iter(tables.items()))
    offered = {skill["name"] for skill in request.catalog}

    steps: dict[str, dict[str, Any]] = {}
    hints = _read_hints(request.options.get("hints"), table)
    roles = _roles(table, hints)
    for step_id, component, params in _candidates(table, roles):
        if component not in offered or len(table) < _MIN_ROWS[component]:
            continue
        step = {"id": step_id, "component": component, "params": params, "inputs": {"data": f"$inputs.{name}"}}
        if component == "clustering" and "pca" in steps:
            step |= {"params": {}, "inputs": {"matrix": "pca.scores"}}
        if not steps:
            step["rationale"] = " ".join(_account(table, hints, roles))
        steps[step_id] = step
    return {
        "objective": request.goal if len(request.goal.strip()) >= 3 else f"Analyse {name}",
        "steps": list(steps.values()),
        "outputs": {"cluster_labels": "clusters.labels"} if "clusters" in steps else {},
    }


def _read_hints(given: object, table: pd.DataFrame) -> Hints:
    try:
        hints = Hints.model_validate({} if given is None else given)
    except ValidationError as error:
        raise misfit("params", "invalid_params", "the hints are not valid", error, "options", "hints") from None
    for column in (hints.response, hints.time_col, *(hints.features or ()), *(hints.factors or ())):
        if column is not None and column not in table.columns:
            raise bad_data("column_not_found", f"`options.hints` names the column `{column}`, which the table lacks")
    return hints


def _flaw(column: pd.Series, kind: Kind, max_missing: float = _MAX_MISSING) -> str:
    """Why it cannot serve as a column of that kind, if it cannot."""
    if kind_of(column) != kind:
        return f"is {kind_of(column)}"
    if (missing := column.isna().mean()) > max_missing:
        return f"is {missing:.0%} missing"
    return "" if column.nunique() > 1 else "has one value"


def _usable(table: pd.DataFrame, kind: Kind, max_missing: float = _MAX_MISSING) -> list[str]:
    return [str(name) for name, column in table.items() if not _flaw(column, kind, max_missing)]


def _roles(table: pd.DataFrame, hints: Hints) -> Hints:
    """The hints, with a guess for each that is not given."""
    # A numeric column, such as one of doses, may be hinted as a factor.
    numeric = [name for name in _usable(table, "numeric") if name not in (hints.factors or ())]
    categorical = [name for name in _usable(table, "categorical") if table[name].nunique() <= MAX_LEVELS]
    response = hints.response or next(reversed(numeric), None)
    return Hints(
        response=response,
        features=[name for name in numeric if name != response] if hints.features is None else hints.features,
        factors=categorical[:1] if hints.factors is None else hints.factors,
        time_col=hints.time_col or next(iter(_usable(table, "datetime", _MAX_MISSING_TIMES)), None),
    )


def _account(table: pd.DataFrame, hints: Hints, roles: Hints) -> Iterator[str]:
    """Sentences on what was guessed, since one odd cell in the last column is enough to change the response."""
    guesses = [
        f"{role} {listed(f'`{name}`' for name in ([names] if isinstance(names, str) else names))}"
        for role, names in roles
        if names and not getattr(hints, role)
    ]
    if guesses:
        yield f"Guessed: {'; '.join(guesses)}."
    if not hints.response:
        names = list(table.columns)
        later = names[names.index(roles.response) + 1 :] if roles.response else names
        if passed := [f"`{name}` ({flaw})" for name in later if (flaw := _flaw(table[name], "numeric"))]:
            yield f"Passed over for the response: {listed(passed)}."
    elif flaw := _flaw(table[hints.response], "numeric"):
        yield f"The response `{hints.response}` {flaw}, so no step that needs one is planned."
    if guesses:
        yield "Set `options.hints` to choose."


def _candidates(table: pd.DataFrame, roles: Hints) -> Iterator[_Step]:
    response, features, factors, time_col = roles.response, roles.features or [], roles.factors or [], roles.time_col

    yield "summary", "summary", {}
    if response and not _flaw(table[response], "numeric"):
        covariates = [name for name in features if name != response][:_MAX_NUMERIC_PREDICTORS]
        if predictors := covariates + factors[:1]:
            yield "regression", "linear_model", {"response": response, "predictors": predictors}
        if factors:
            yield "anova", "anova", {"response": response, "factors": factors[:2]}
        if time_col:
            yield "time_series", "time_series", {"time_col": time_col, "value_col": response}
    if len(features) >= 3:
        yield "pca", "pca", {"features": features}
    if len(features) >= 2:
        yield "clusters", "clustering", {"features": features}

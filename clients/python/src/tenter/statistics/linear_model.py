"""Ordinary least squares with an intercept, and checks of its assumptions."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from tenter.statistics.columns import ROUNDING, Factor, Floats, floats, kind_of
from tenter.statistics.design import Block
from tenter.statistics.dropping import complete_rows
from tenter.statistics.failures import bad_data, bad_params
from tenter.statistics.params import Alpha, Params
from tenter.statistics.report import DIAGNOSTIC_ALPHA, Report, counted, figure, listed, p_text

RESULT_FIELDS = (
    *("formula", "coefficients", "std_error", "ci_low", "ci_high", "r_squared", "adj_r_squared", "f_statistic"),
    *("f_p_value", "aic", "bic", "breusch_pagan_p", "jarque_bera_p", "durbin_watson", "vif"),
)

_HIGH_VIF = 10


class LinearModelParams(Params):
    """The parameters of `linear_model`."""

    response: str
    predictors: list[str] = Field(min_length=1, max_length=15)
    interactions: list[Annotated[list[str], Field(min_length=2, max_length=2)]] = Field(default=[])
    log_response: bool = False
    robust_se: Literal["none", "HC3"] = "none"
    alpha: Alpha = 0.05


def linear_model(params: LinearModelParams, data: pd.DataFrame) -> Report:
    """Regresses the response on the predictors."""
    _check_interactions(params)
    factors = [name for name in params.predictors if kind_of(data[name]) != "numeric"]
    rows, dropped = complete_rows(data, [params.response, *params.predictors], factors)
    response = _response(rows, params)
    design, aliased = _design(rows, params).without_aliases()
    result = {"formula": _formula(params), **_fit(response, design, params)}

    slopes = result["coefficients"][1:]
    significant = sorted((term for term in slopes if term["significant"]), key=lambda term: term["p_value"])
    return Report(
        result=result,
        n_used=len(rows),
        dropped=dropped,
        headline=(
            f"R² = {result['r_squared']:.3f} for {params.response}, "
            f"with {len(significant)} of {counted(len(slopes), 'term')} significant"
        ),
        findings=[
            *(
                f"{term['term']}: {figure(term['estimate'])} ({p_text(term['p_value'])})"
                for term in significant[: dropped.room - 1]
            ),
            # Collinear terms can each be insignificant in a model that explains nearly everything.
            f"All terms together: F = {figure(result['f_statistic'])}, {p_text(result['f_p_value'])}",
        ],
        warnings=list(_warnings(result, aliased, params)),
    )


def _check_interactions(params: LinearModelParams) -> None:
    seen: list[set[str]] = []
    for a, b in params.interactions:
        if a == b or not {a, b} <= set(params.predictors):
            raise bad_params("value_error", f"the interaction of `{a}` and `{b}` needs two different `predictors`")
        if {a, b} in seen:
            raise bad_params("value_error", f"the interaction of `{a}` and `{b}` is listed twice")
        seen.append({a, b})


def _response(rows: pd.DataFrame, params: LinearModelParams) -> Floats:
    values = floats(rows[params.response])
    if not params.log_response:
        return values
    if values.min() <= 0:
        message = f"`log_response` needs positive values, and `{params.response}` goes down to {values.min():g}"
        raise bad_data("non_positive_response", message)
    return np.log(values)


def _design(rows: pd.DataFrame, params: LinearModelParams) -> Block:
    numeric = [name for name in params.predictors if kind_of(rows[name]) == "numeric"]
    blocks = {name: Block.against_first(Factor.of(rows, name)) for name in params.predictors if name not in numeric}
    for name in numeric:
        if rows[name].nunique() == 1:
            raise bad_data("constant_column", f"`{name}` has only one value in the complete rows")
        blocks[name] = Block.numeric(name, floats(rows[name]))

    # Counted before they are built, since two factors can multiply into hundreds of columns.
    widths = {name: len(block.labels) for name, block in blocks.items()}
    terms = 1 + sum(widths.values()) + sum(widths[a] * widths[b] for a, b in params.interactions)
    if len(rows) <= terms + 1:
        message = f"{terms} terms need at least {terms + 2} complete rows, and there are {len(rows)}"
        raise bad_data("too_many_terms", f"{message}; use fewer predictors or interactions")
    return Block.joined([*blocks.values(), *(Block.interaction(blocks[a], blocks[b]) for a, b in params.interactions)])


def _formula(params: LinearModelParams) -> str:
    """For the reader. Nothing parses it."""
    response = f"log({params.response})" if params.log_response else params.response
    return f"{response} ~ {' + '.join([*params.predictors, *(':'.join(pair) for pair in params.interactions)])}"


def _fit(response: Floats, design: Block, params: LinearModelParams) -> dict[str, Any]:
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.diagnostic import het_breuschpagan
    from statsmodels.stats.stattools import durbin_watson, jarque_bera

    # Fitted on standard scores, because the solver takes a column in tiny units, or far from zero, for a redundant one.
    centres, scales = design.matrix.mean(axis=0), design.matrix.std(axis=0)
    scores = (design.matrix - centres) / scales
    matrix = np.column_stack([np.ones(len(response)), scores])
    to_own_units = np.diag([1.0, *(1 / scales)])
    to_own_units[0, 1:] = -centres / scales

    if params.robust_se == "HC3":
        _check_leverage(matrix)
    fit = OLS(response, matrix).fit(cov_type="HC3" if params.robust_se == "HC3" else "nonrobust")
    tests = fit.t_test(to_own_units)
    terms = _distinct(["Intercept", *design.labels])
    columns = zip(terms, tests.effect, tests.sd, tests.tvalue, tests.pvalue, tests.conf_int(params.alpha), strict=True)
    # The residuals of an exact fit are rounding errors, and testing them means nothing.
    has_noise = fit.resid.std() > ROUNDING * np.abs(response).max()
    inflation = np.diag(np.linalg.inv(scores.T @ scores / len(scores)))
    return {
        "coefficients": [
            {
                "term": term,
                "estimate": estimate,
                "std_error": error,
                "statistic": statistic,
                "p_value": p,
                "ci_low": low,
                "ci_high": high,
                "significant": p < params.alpha,
            }
            for term, estimate, error, statistic, p, (low, high) in columns
        ],
        "r_squared": fit.rsquared,
        "adj_r_squared": fit.rsquared_adj,
        "f_statistic": float(fit.fvalue),
        "f_p_value": float(fit.f_pvalue),
        "aic": fit.aic,
        "bic": fit.bic,
        "breusch_pagan_p": het_breuschpagan(fit.resid, matrix)[1] if has_noise else math.nan,
        "jarque_bera_p": jarque_bera(fit.resid)[1] if has_noise else math.nan,
        "durbin_watson": durbin_watson(fit.resid) if has_noise else math.nan,
        "vif": dict(zip(terms[1:], inflation, strict=True)) if len(inflation) > 1 else {},
    }


def _check_leverage(matrix: Floats) -> None:
    """HC3 divides each residual by one minus its row's leverage."""
    if (np.linalg.qr(matrix)[0] ** 2).sum(axis=1).max() > 1 - ROUNDING:
        message = "HC3 is undefined when one row alone decides a term, as in a level that occurs once"
        raise bad_data("small_group", f"{message}; set `robust_se` to none, or leave that predictor out")


def _distinct(labels: list[str]) -> list[str]:
    """A column may itself be called `Intercept` or `a:b`, and terms are keys in the result."""
    taken: dict[str, None] = {}
    for label in labels:
        name = label
        while name in taken:
            name += "'"
        taken[name] = None
    return list(taken)


def _warnings(result: dict[str, Any], aliased: list[str], params: LinearModelParams) -> Iterator[str]:
    if aliased:
        yield f"left out, because other terms determine them: {listed(aliased)}"
    if math.isnan(result["durbin_watson"]):
        yield "the predictors determine the response exactly, so the standard errors and p-values mean nothing"
    if result["breusch_pagan_p"] < DIAGNOSTIC_ALPHA and params.robust_se == "none":
        test = f"Breusch-Pagan {p_text(result['breusch_pagan_p'])}"
        yield f"the residuals' variance is not constant ({test}); `robust_se: HC3` allows for that"
    if result["jarque_bera_p"] < DIAGNOSTIC_ALPHA:
        yield f"the residuals are not normally distributed (Jarque-Bera {p_text(result['jarque_bera_p'])})"
    if abs(result["durbin_watson"] - 2) > 0.5:
        yield f"the residuals of neighbouring rows are correlated (Durbin-Watson {result['durbin_watson']:.2f})"
    if inflated := [f"{term} (VIF {figure(vif)})" for term, vif in result["vif"].items() if vif > _HIGH_VIF]:
        yield f"collinear, so their separate effects are uncertain: {listed(inflated)}"

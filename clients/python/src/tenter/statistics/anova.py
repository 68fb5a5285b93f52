"""Analysis of variance with one or two factors, and Tukey's comparisons for one."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from tenter.statistics.columns import ROUNDING, Factor, Floats, floats
from tenter.statistics.design import Block
from tenter.statistics.dropping import complete_rows
from tenter.statistics.failures import bad_data
from tenter.statistics.normality import shapiro_p
from tenter.statistics.params import Alpha, Params
from tenter.statistics.report import DIAGNOSTIC_ALPHA, Report, figure, listed, p_text

RESULT_FIELDS = (
    *("formula", "table", "sum_sq", "group_means", "levene_p", "shapiro_resid_p"),
    *("tukey", "group_a", "group_b", "mean_diff", "ci_low", "ci_high"),
)

_UNBALANCED = 1.5


class AnovaParams(Params):
    """The parameters of `anova`."""

    response: str
    factors: list[str] = Field(min_length=1, max_length=2)
    interaction: bool = True
    anova_type: Literal[1, 2, 3] = 2
    posthoc: bool = True
    alpha: Alpha = 0.05


@dataclass(frozen=True)
class _Source:
    """A row of the table."""

    source: str
    sum_sq: float
    df: int
    f_value: float = math.nan
    p_value: float = math.nan
    eta_sq_partial: float = math.nan


def anova(params: AnovaParams, data: pd.DataFrame) -> Report:
    """Tests whether the response's mean differs between the factors' levels."""
    rows, dropped = complete_rows(data, [params.response, *params.factors], params.factors)
    response, factors = floats(rows[params.response]), [_factor(rows, name) for name in params.factors]
    cell_of_row = np.ravel_multi_index([factor.codes for factor in factors], [len(factor.levels) for factor in factors])
    cells = [response[cell_of_row == cell] for cell in np.unique(cell_of_row)]

    terms = _terms(factors, len(cells), params)
    table, residuals = _table(response, terms, params.anova_type)
    effects = table[-1 - len(terms) : -1]
    compares = params.posthoc and len(factors) == 1
    pairs = _tukey(factors[0].levels, cells, table[-1], params.alpha) if compares else []
    result = {
        "formula": f"{params.response} ~ {' + '.join(name for name, _ in terms)}",
        "table": [asdict(source) for source in table],
        "group_means": {
            factor.name: {level: response[factor.codes == i].mean() for i, level in enumerate(factor.levels)}
            for factor in factors
        },
        "levene_p": _levene_p(cells),
        "shapiro_resid_p": shapiro_p(residuals),
        "tukey": pairs,
    }
    return Report(
        result=result,
        n_used=len(rows),
        dropped=dropped,
        headline="; ".join(f"{row.source}: F = {figure(row.f_value)}, {p_text(row.p_value)}" for row in effects),
        findings=_findings(effects, pairs),
        warnings=list(_warnings(result, cells, params)),
    )


def _factor(rows: pd.DataFrame, name: str) -> Factor:
    factor = Factor.of(rows, name)
    if lone := [level for level, size in zip(factor.levels, np.bincount(factor.codes), strict=True) if size < 2]:
        raise bad_data("small_group", f"each level of `{name}` needs two complete rows; these have one: {listed(lone)}")
    return factor


def _terms(factors: list[Factor], filled_cells: int, params: AnovaParams) -> list[tuple[str, Block]]:
    # Type 3 needs this coding, and the other types come out the same under any.
    terms = [(factor.name, Block.sum_to_zero(factor)) for factor in factors]
    if len(factors) == 1 or not params.interaction:
        return terms
    a, b = factors
    if filled_cells == len(a.codes):
        message = f"no combination of `{a.name}` and `{b.name}` has two rows, so their interaction cannot be tested"
        raise bad_data("too_many_terms", f"{message}; set `interaction` to false")
    if params.anova_type == 3 and filled_cells < len(a.levels) * len(b.levels):
        message = f"type 3 needs a row for every combination of `{a.name}` and `{b.name}`"
        raise bad_data("empty_cell", f"{message}; use `anova_type` 2, or set `interaction` to false")
    return [*terms, (f"{a.name}:{b.name}", Block.interaction(terms[0][1], terms[1][1]))]


def _project(response: Floats, columns: list[Floats]) -> tuple[Floats, int]:
    """The fitted values, and the model's rank, which empty cells make less than its width."""
    matrix = np.hstack(columns)
    coefficients, _, rank, _ = np.linalg.lstsq(matrix, response, rcond=None)
    return matrix @ coefficients, int(rank)


def _table(response: Floats, terms: list[tuple[str, Block]], anova_type: int) -> tuple[list[_Source], Floats]:
    """Each sum of squares is what a term adds to a model of others. The types differ in which others."""
    from scipy import stats

    ones, blocks = np.ones((len(response), 1)), [block.matrix for _, block in terms]
    centred = response - response.mean()  # Keeps the digits of a response that is far from zero.
    fitted, rank = _project(centred, [ones, *blocks])
    residuals = centred - fitted
    error = _Source("Residual", float(residuals @ residuals), len(response) - rank)
    if residuals.std() <= ROUNDING * centred.std():
        raise bad_data(
            "no_residual_variance", "the factors determine the response exactly, so there is nothing to test"
        )

    def tested(name: str, values: Floats, term: Floats, others: list[Floats]) -> _Source:
        (without, fewer), (with_term, more) = _project(values, others), _project(values, [*others, term])
        if more == fewer:
            message = f"too few combinations of the factors occur to tell `{name}` from the other terms"
            raise bad_data("confounded_factors", f"{message}; use one factor, or set `interaction` to false")
        sum_sq, df = float(((with_term - without) ** 2).sum()), more - fewer
        f = (sum_sq / df) / (error.sum_sq / error.df)
        return _Source(name, sum_sq, df, f, float(stats.f.sf(f, df, error.df)), sum_sq / (sum_sq + error.sum_sq))

    table = [tested("Intercept", response, ones, blocks)] if anova_type == 3 else []
    for i, (name, block) in enumerate(terms):
        # Type 2 adjusts for the main effects, which are the first two terms at most.
        later = {1: [], 2: blocks[i + 1 : 2], 3: blocks[i + 1 :]}[anova_type]
        table.append(tested(name, centred, block.matrix, [ones, *blocks[:i], *later]))
    return [*table, error], residuals


def _levene_p(cells: list[Floats]) -> float:
    from scipy import stats

    # One row has no spread, and two are equally far from their median, which leaves the test without an error term.
    spread = [cell for cell in cells if len(cell) > 1]
    if len(spread) < 2 or max(map(len, spread)) < 3:
        return math.nan
    return float(stats.levene(*spread, center="median").pvalue)


def _tukey(levels: list[str], groups: list[Floats], error: _Source, alpha: float) -> list[dict[str, Any]]:
    from scipy import stats

    distribution = stats.studentized_range(len(levels), error.df)
    critical = distribution.isf(alpha)
    pairs = []
    for (name_a, a), (name_b, b) in combinations(zip(levels, groups, strict=True), 2):
        difference = b.mean() - a.mean()
        scale = math.sqrt(error.sum_sq / error.df * (1 / len(a) + 1 / len(b)) / 2)
        margin = critical * scale
        # Four decimals, and more where the response's units are so large that four would blur the interval.
        decimals = max(4, 3 - math.floor(math.log10(margin)))
        pairs.append(
            {
                "group_a": name_a,
                "group_b": name_b,
                "mean_diff": round(difference, decimals),
                "p_adj": round(distribution.sf(abs(difference) / scale), 4),
                "ci_low": round(difference - margin, decimals),
                "ci_high": round(difference + margin, decimals),
                "reject": abs(difference) > margin,
            }
        )
    return pairs


def _findings(effects: list[_Source], pairs: list[dict[str, Any]]) -> list[str]:
    differences = [
        f"{pair['group_b']} minus {pair['group_a']}: {figure(pair['mean_diff'])} "
        f"({figure(pair['ci_low'])} to {figure(pair['ci_high'])}, adjusted {p_text(pair['p_adj'])})"
        for pair in pairs
        if pair["reject"]
    ]
    return differences[:5] or [f"{row.source}: partial eta squared {row.eta_sq_partial:.3f}" for row in effects]


def _warnings(result: dict[str, Any], cells: list[Floats], params: AnovaParams) -> Iterator[str]:
    if result["levene_p"] < DIAGNOSTIC_ALPHA:
        yield f"the groups' variances differ (Levene {p_text(result['levene_p'])})"
    if result["shapiro_resid_p"] < DIAGNOSTIC_ALPHA:
        yield f"the residuals are not normally distributed (Shapiro-Wilk {p_text(result['shapiro_resid_p'])})"
    if len(params.factors) == 2:
        if params.posthoc:
            yield "pairs of levels were not compared, since Tukey's test is run for one factor only"
        sizes = [len(cell) for cell in cells]
        if params.anova_type == 1 and max(sizes) > _UNBALANCED * min(sizes):
            yield "the groups differ in size, so type 1 sums of squares depend on the order of the factors"

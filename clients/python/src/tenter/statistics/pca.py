"""Principal components, and whether the features are correlated enough for them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from tenter.statistics.columns import ROUNDING, Floats, floats
from tenter.statistics.dropping import complete_rows
from tenter.statistics.failures import bad_data, bad_params
from tenter.statistics.params import Params
from tenter.statistics.report import DIAGNOSTIC_ALPHA, Report, counted, figure, listed, p_text

RESULT_FIELDS = (
    *("n_components", "selection", "cumulative_variance", "kaiser_n", "bartlett_p", "kmo"),
    *("components", "explained_variance_ratio", "top_features"),
)

_POOR_KMO = 0.5
_UNEVEN_SCALES = 10


class PcaParams(Params):
    """The parameters of `pca`."""

    features: list[str] = Field(min_length=2)
    n_components: int | None = Field(default=None, ge=1)
    variance_threshold: float = Field(default=0.8, gt=0, le=1)
    standardize: bool = True
    top_loadings: int = Field(default=3, ge=1, le=10)


def pca(params: PcaParams, data: pd.DataFrame) -> Report:
    """Finds the few directions in which the features vary most."""
    from sklearn.decomposition import PCA

    rows, dropped = complete_rows(data, params.features)
    values = floats(rows)
    _check(params, len(rows))
    centred = (values - values.mean(axis=0)) / (values.std(axis=0) if params.standardize else 1)
    fit = PCA(svd_solver="full").fit(centred)

    cumulative = np.cumsum(fit.explained_variance_ratio_)
    k = params.n_components or int(np.searchsorted(cumulative, params.variance_threshold - ROUNDING)) + 1
    names, vectors = [f"PC{i + 1}" for i in range(k)], _oriented(fit.components_[:k])
    # Standard scores divide by n, and the eigenvalues by n - 1. Loadings and Kaiser's rule need the eigenvalues of the
    # correlation matrix itself, or a loading could exceed 1.
    variances = fit.explained_variance_ * ((len(rows) - 1) / len(rows) if params.standardize else 1)
    components = {
        name: {
            "explained_variance_ratio": fit.explained_variance_ratio_[i],
            "eigenvalue": fit.explained_variance_[i],
            **_loadings(vectors[i] * math.sqrt(variances[i]), params),
        }
        for i, name in enumerate(names)
    }
    result = {
        "n_components": k,
        "selection": "fixed" if params.n_components else "variance_threshold",
        "cumulative_variance": cumulative[:k],
        "kaiser_n": (variances > 1 + ROUNDING).sum() if params.standardize else 0,
        **_adequacy(values),
        "components": components,
    }
    return Report(
        result=result,
        n_used=len(rows),
        dropped=dropped,
        headline=f"{cumulative[k - 1]:.1%} of the features' variance is in {counted(k, 'component')}",
        findings=[
            f"{name} holds {component['explained_variance_ratio']:.1%}, led by {listed(component['top_features'])}"
            for name, component in components.items()
        ],
        warnings=list(_warnings(result, values, params)),
        tables={
            # A port has no index, so dropped rows stay in, empty, to keep each score beside its row.
            "scores": pd.DataFrame(centred @ vectors.T, index=rows.index, columns=names).reindex(data.index),
            "loadings": pd.DataFrame({"feature": params.features, **dict(zip(names, vectors, strict=True))}),
        },
    )


def _check(params: PcaParams, rows: int) -> None:
    wanted = params.n_components or 1
    if wanted > len(params.features):
        raise bad_params("value_error", f"`n_components` is {wanted}, and there are {len(params.features)} features")
    if wanted > rows:
        raise bad_data("too_many_components", f"`n_components` is {wanted}, and there are {rows} complete rows")


def _oriented(vectors: Floats) -> Floats:
    """An eigenvector's sign is arbitrary, so its largest entry is made positive."""
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1, keepdims=True), axis=1)
    return np.where(largest < 0, -vectors, vectors)


def _loadings(loadings: Floats, params: PcaParams) -> dict[str, Any]:
    by_feature = dict(zip(params.features, loadings, strict=True))
    ranked = sorted(by_feature, key=lambda feature: -abs(by_feature[feature]))
    return {"loadings": by_feature, "top_features": ranked[: params.top_loadings]}


def _adequacy(values: Floats) -> dict[str, float]:
    """Bartlett's test of sphericity and the Kaiser-Meyer-Olkin measure. Both need a matrix that can be inverted."""
    from scipy import stats

    (n, p), correlations = values.shape, np.asarray(np.corrcoef(values, rowvar=False))
    eigenvalues = np.linalg.eigvalsh(correlations)
    if eigenvalues.min() < ROUNDING:
        return {"bartlett_p": math.nan, "kmo": math.nan}
    chi_squared = -(n - 1 - (2 * p + 5) / 6) * np.log(eigenvalues).sum()
    inverse = np.linalg.inv(correlations)
    partial = inverse / np.sqrt(np.outer(np.diag(inverse), np.diag(inverse)))
    pairs = np.triu_indices(p, 1)
    shared, own = float((correlations[pairs] ** 2).sum()), float((partial[pairs] ** 2).sum())
    return {
        "bartlett_p": stats.chi2.sf(chi_squared, p * (p - 1) / 2),
        "kmo": shared / (shared + own) if shared else math.nan,
    }


def _warnings(result: dict[str, Any], values: Floats, params: PcaParams) -> Iterator[str]:
    if math.isnan(result["bartlett_p"]):
        yield "some features are exact combinations of others, so Bartlett's test and KMO are undefined"
    if result["bartlett_p"] > DIAGNOSTIC_ALPHA:
        yield f"the features may be uncorrelated (Bartlett {p_text(result['bartlett_p'])})"
    # Two features always give exactly 0.5, which rounding must not turn into a warning.
    if result["kmo"] < _POOR_KMO - ROUNDING:
        yield f"the features have little variance in common (KMO {result['kmo']:.2f})"
    spreads = values.std(axis=0)
    if not params.standardize and (ratio := spreads.max() / spreads.min()) > _UNEVEN_SCALES:
        yield f"one feature varies {figure(ratio)} times as much as another, and dominates without `standardize`"

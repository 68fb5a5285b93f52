"""K-means, with the number of clusters given or chosen by silhouette."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from tenter.statistics.columns import Floats, floats, kind_of
from tenter.statistics.dropping import complete_rows
from tenter.statistics.failures import bad_data, bad_params
from tenter.statistics.params import Params
from tenter.statistics.report import Report, counted, listed

Labels: TypeAlias = NDArray[np.intp]

RESULT_FIELDS = ("k", "selection", "space", "silhouette", "silhouette_by_k", "sizes", "centers")

MIN_ROWS = 10
# The silhouette compares every row with every other.
SILHOUETTE_ROWS = 5000
_WEAK_SILHOUETTE = 0.25


class ClusteringParams(Params):
    """The parameters of `clustering`."""

    features: list[str] | None = Field(default=None, min_length=2)
    k: int | None = Field(default=None, ge=2, le=20)
    k_min: int = Field(default=2, ge=2, le=20)
    k_max: int = Field(default=8, ge=2, le=20)
    standardize: bool = True
    random_state: int = Field(default=42, ge=0, lt=2**32)


def clustering(
    params: ClusteringParams, data: pd.DataFrame | None = None, matrix: pd.DataFrame | None = None
) -> Report:
    """Groups the rows of `matrix`, or those of `data` by its features."""
    source = _source(params, data, matrix)
    rows, dropped = complete_rows(source, list(source.columns))
    values, space = floats(rows), "features" if matrix is None else "matrix"
    candidates = _candidates(values, params)
    points = (values - values.mean(axis=0)) / (values.std(axis=0) if matrix is None and params.standardize else 1)

    labels_by_k = {k: _k_means(points, k, params.random_state) for k in candidates}
    silhouettes = {k: _silhouette(points, labels, params.random_state) for k, labels in labels_by_k.items()}
    k = max(silhouettes, key=lambda k: (silhouettes[k], -k))
    labels, sizes = labels_by_k[k], np.bincount(labels_by_k[k]).tolist()
    return Report(
        result={
            "k": k,
            "selection": "fixed" if params.k else "silhouette",
            "space": space,
            "silhouette": silhouettes[k],
            "silhouette_by_k": silhouettes,
            "sizes": dict(enumerate(sizes)),
            "centers": {
                i: dict(zip(rows.columns, values[labels == i].mean(axis=0), strict=True)) for i in range(len(sizes))
            },
        },
        n_used=len(rows),
        dropped=dropped,
        headline=f"{k} clusters in the {space}, with a silhouette of {silhouettes[k]:.2f}",
        findings=[
            f"Cluster {i} has {counted(size, 'row')} ({size / len(rows):.0%})"
            for i, size in list(enumerate(sizes))[-dropped.room :]
        ],
        warnings=list(_warnings(silhouettes[k], sizes, unscaled=matrix is None and not params.standardize)),
        # Dropped rows stay in, without a label, so that the labels line up with the table.
        tables={"labels": pd.DataFrame({"cluster": labels}, index=rows.index, dtype="Int64").reindex(source.index)},
    )


def _source(params: ClusteringParams, data: pd.DataFrame | None, matrix: pd.DataFrame | None) -> pd.DataFrame:
    if params.features and matrix is not None:
        raise bad_params("ambiguous_source", "both `features` and the input `matrix` are given; leave `features` out")
    if matrix is not None:
        if others := [f"`{name}`" for name in matrix.columns if kind_of(matrix[name]) != "numeric"]:
            raise bad_data("wrong_dtype", f"every column of `matrix` must be numeric, unlike {listed(others)}")
        return matrix
    if not params.features:
        raise bad_params("no_source", "there is nothing to cluster; give `features`, or bind the input `matrix`")
    if data is None:
        raise bad_params("port_unbound", "`features` names columns of the input `data`, which is not bound")
    return data[params.features]


def _candidates(values: Floats, params: ClusteringParams) -> range:
    fewest, most = (params.k, params.k) if params.k else (params.k_min, params.k_max)
    if fewest > most:
        raise bad_params("value_error", f"`k_min` is {fewest}, which is more than the `k_max` of {most}")
    if len(values) < (needed := max(MIN_ROWS, 2 * most)):
        message = f"up to {most} clusters need {needed} complete rows, and there are {len(values)}"
        raise bad_data("too_few_rows", message)
    if (distinct := len(np.unique(values, axis=0))) < fewest:
        raise bad_data("too_few_rows", f"{fewest} clusters need as many different rows, and there are {distinct}")
    return range(fewest, min(most, distinct) + 1)


def _k_means(points: Floats, k: int, seed: int) -> Labels:
    """Numbered from the smallest cluster, then by first row, so that the numbers do not depend on the seed."""
    from sklearn.cluster import KMeans

    found = KMeans(n_clusters=k, n_init=10, random_state=seed).fit_predict(points)
    _, first_rows, labels, sizes = np.unique(found, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((first_rows, sizes)))[labels]


def _silhouette(points: Floats, labels: Labels, seed: int) -> float:
    from sklearn.metrics import silhouette_score

    if len(points) > SILHOUETTE_ROWS:
        drawn = np.random.default_rng(seed).choice(len(points), SILHOUETTE_ROWS, replace=False)
        # A draw can miss a tiny cluster, and one cluster alone has no silhouette.
        sample = np.union1d(drawn, np.unique(labels, return_index=True)[1])
        points, labels = points[sample], labels[sample]
    return float(silhouette_score(points, labels))


def _warnings(silhouette: float, sizes: list[int], *, unscaled: bool) -> Iterator[str]:
    if silhouette < _WEAK_SILHOUETTE:
        yield f"the clusters are barely separated (silhouette {silhouette:.2f})"
    if min(sizes) < max(3, 0.05 * sum(sizes)):
        yield f"the smallest cluster has only {counted(min(sizes), 'row')}, and may be outliers"
    if unscaled:
        yield "the features were not standardised, so those that vary most decide the clusters"
    if sum(sizes) > SILHOUETTE_ROWS:
        yield f"silhouettes were estimated from a sample of {SILHOUETTE_ROWS} rows"

"""The pool `statistics`: all that it offers to a server."""

from pathlib import Path
from typing import Annotated, TypeAlias

import pandas as pd

from tenter.frames import KEEP_OFFSETS
from tenter.statistics import anova, clustering, linear_model, pca, summary, time_series
from tenter.statistics.computing import StepResult, compute
from tenter.statistics.review import Review
from tenter.statistics.rules import stats_rules
from tenter.worker import Worker

# In UTC, Berlin's first of January would be in December.
_LocalTable: TypeAlias = Annotated[pd.DataFrame, KEEP_OFFSETS]

# Steps compute one at a time. Taking no more leaves the others to a member of the pool that is free.
worker = Worker("statistics", max_calls=1)
worker.add_skills(Path(__file__).with_name("skills"))
worker.schema(Review)
worker.planner(stats_rules, options=["hints"])


@worker.component(name="summary", idempotent=True, result_fields=summary.RESULT_FIELDS)
def _summary(params: summary.SummaryParams, data: pd.DataFrame) -> StepResult:
    return compute(summary.summary, params, data)


@worker.component(name="linear_model", idempotent=True, result_fields=linear_model.RESULT_FIELDS)
def _linear_model(params: linear_model.LinearModelParams, data: _LocalTable) -> StepResult:
    return compute(linear_model.linear_model, params, data)


@worker.component(name="anova", idempotent=True, result_fields=anova.RESULT_FIELDS)
def _anova(params: anova.AnovaParams, data: _LocalTable) -> StepResult:
    return compute(anova.anova, params, data)


@worker.component(name="time_series", idempotent=True, result_fields=time_series.RESULT_FIELDS)
def _time_series(params: time_series.TimeSeriesParams, data: _LocalTable) -> StepResult:
    return compute(time_series.time_series, params, data)


@worker.component(name="pca", idempotent=True, result_fields=pca.RESULT_FIELDS)
def _pca(params: pca.PcaParams, data: pd.DataFrame) -> StepResult:
    return compute(pca.pca, params, data)


@worker.component(name="clustering", idempotent=True, result_fields=clustering.RESULT_FIELDS)
def _clustering(
    params: clustering.ClusteringParams, data: pd.DataFrame | None = None, matrix: pd.DataFrame | None = None
) -> StepResult:
    return compute(clustering.clustering, params, data, matrix)

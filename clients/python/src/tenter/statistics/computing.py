"""Runs a component, and turns its report and the libraries' warnings into the step's result."""

import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

from tenter.statistics.report import Report
from tenter.worker import ComponentResult

StepResult: TypeAlias = ComponentResult[dict[str, Any]]

# Python's warning filters are the whole process's, so two steps at once would be handed each other's warnings.
_ONE_AT_A_TIME = threading.Lock()


def compute(component: Callable[..., Report], *arguments: object) -> StepResult:
    """Calls `component`. What the libraries say of the numbers, such as a failure to converge, becomes a caveat."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        report = component(*arguments)
    # Deprecations concern this code, and not the analysis.
    remarks = (
        f"[library] {' '.join(str(one.message).split())}"
        for one in caught
        if not issubclass(one.category, DeprecationWarning | PendingDeprecationWarning | FutureWarning)
    )
    return ComponentResult(
        report.as_json(),
        outputs=report.tables,
        warnings=list(dict.fromkeys(remarks)),
        description=report.description(),
    )

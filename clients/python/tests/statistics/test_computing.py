import math
import warnings

import numpy as np

from tenter.statistics.computing import compute
from tenter.statistics.report import Report


def test_library_warnings_are_caveats_once_and_deprecations_are_not():
    def component():
        for category in (RuntimeWarning, RuntimeWarning):
            warnings.warn("did not\n converge", category, stacklevel=1)
        warnings.warn("will be renamed", FutureWarning, stacklevel=1)
        return Report({}, n_used=1, headline="Headline", findings=["Finding"], warnings=[])

    step = compute(component)

    assert step.warnings == ["[library] did not converge"]
    assert step.description == ["Headline", "Finding"]


def test_numbers_that_json_lacks_are_null_at_any_depth():
    result = {"by_k": {2: np.float64("inf")}, "rows": [np.array([1.5, math.nan]), (-math.inf, np.int64(3))]}

    step = compute(lambda: Report(result, n_used=1, headline="Headline", findings=[], warnings=["own"]))

    assert step.result == {
        "warnings": ["own"],
        "n_used": 1,
        "n_dropped": 0,
        "by_k": {"2": None},
        "rows": [[1.5, None], [None, 3]],
    }

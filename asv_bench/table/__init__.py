"""The workloads, named `family/source-ROWSxCOLUMNS-dtype-details` so that a regular expression selects them.

Rows on public data are left out unless `FASTML_DATA` names the folder that holds `datasets.FILES` and `baskets.FILES`.
"""

from asv_bench.table import (
    clustering,
    distances,
    ensembles,
    linear,
    machines,
    patterns,
    predictors,
    search,
    spread,
    trees,
)
from asv_bench.table.rows import WORKLOADS

__all__ = [
    "WORKLOADS",
    "clustering",
    "distances",
    "ensembles",
    "linear",
    "machines",
    "patterns",
    "predictors",
    "search",
    "spread",
    "trees",
]

"""What the clusterers with a choice of metric share: their tags, and the stored rows that `predict` compares with."""

from typing import Any

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from fastml._estimator import Estimator, feature_names
from fastml._inputs.arrays import as_items, as_matrix
from fastml._inputs.metrics import SPARSE_NAMES, as_metric
from fastml._inputs.spaces import GowerScale, Space, as_gower, is_named
from fastml._inputs.tables import Schema
from fastml._kernels.pairwise.matrices import Rows


class MetricClusterer(ClusterMixin, Estimator):
    metric: Any
    n_jobs: int | None

    def _finish(self, X: Any, space: Space, **attributes: Any) -> None:
        rows = space.rows if space.rows.ndim == 2 else np.empty((0, 1))  # a metric function's items are one column
        self._set_fitted(rows, feature_names(X), **attributes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_named(self.metric, "precomputed")
        tags.input_tags.sparse = callable(self.metric) or self.metric in (*SPARSE_NAMES, "minkowski", "precomputed")
        tags.input_tags.allow_nan = is_named(self.metric, "gower")
        return tags


def stored_space(metric: Any, options: Any, space: Space, chosen: np.ndarray) -> dict[str, Any]:
    """The space of the chosen rows, as builtins and arrays."""
    scale = space.scale and [space.scale.schema.to_state(), space.scale.lows, space.scale.spans]
    rows = np.empty((0, space.rows.shape[1])) if space.metric is None else take_rows(space.rows, chosen)
    return {"metric": metric, "options": dict(options or {}), "rows": rows, "scale": scale}


def take_rows(rows: Rows, chosen: np.ndarray) -> Rows:
    return rows.take(chosen, axis=0) if type(rows) is np.ndarray else rows[chosen]


def restored_space(stored: dict[str, Any]) -> Space:
    metric, rows, scale = stored["metric"], stored["rows"], stored["scale"]
    if rows.shape[0]:
        rows = (as_items if callable(metric) else as_matrix)(rows, finite=False)
    if scale:
        return Space(as_gower({}, rows.shape[1]), rows, GowerScale(Schema.from_state(scale[0]), *scale[1:]))
    return Space(as_metric(metric, stored["options"], rows), rows)

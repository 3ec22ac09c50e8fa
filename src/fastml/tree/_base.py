"""What all four trees share: the raw table, the fitted `tree_` and the stored form."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from fastml._estimator import Estimator, feature_names
from fastml._inputs.parameters import check_count
from fastml._inputs.tables import Schema
from fastml._kernels.trees.table import Table, rank_table, subtable

NO_LIMIT = 2**31 - 1


def ranked(X: np.ndarray, is_category: np.ndarray, weights: np.ndarray | None, more: np.ndarray | None = None) -> Table:
    """The table, with the rows that have weight at the start of its lines."""
    table = rank_table(X, is_category, more)
    return table if weights is None or weights.all() else subtable(table, dropped=weights == 0)


class TreeModel(Estimator):
    max_depth: int | None
    n_jobs: int | None
    tree_: Any
    _schema: Schema
    _structure: ClassVar[Any]

    def _depth_limit(self) -> int:
        return NO_LIMIT if self.max_depth is None else min(check_count("max_depth", self.max_depth), NO_LIMIT)

    def _set_tree(self, source: Any, X: np.ndarray, schema: Schema, tree: Any, **attributes: Any) -> None:
        self._set_fitted(X, feature_names(source), tree_=tree, _schema=schema, **attributes)

    def _new_table(self, X: Any) -> np.ndarray:
        self._check_names(X)
        return self._schema.read(X, type(self).__name__)

    @property
    def categories_(self) -> list[np.ndarray | None]:
        """For each column, None if it holds numbers, or else its categories in the order of their codes."""
        self._require_fitted()
        return self._schema.categories

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in weighted impurity; zeros if there is none."""
        self._require_fitted()
        return self.tree_.compute_feature_importances()

    def get_depth(self) -> int:
        self._require_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        self._require_fitted()
        return self.tree_.n_leaves

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {name: state[name].to_state() for name in ("tree_", "_schema") if name in state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "tree_" in state:
            self.tree_, self._schema = self._structure.from_state(state["tree_"]), Schema.from_state(state["_schema"])


class LogProbabilities:
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`; -inf where that is 0."""
        shares = self.predict_proba(X)  # type: ignore[attr-defined]
        with np.errstate(divide="ignore"):
            return [np.log(each) for each in shares] if isinstance(shares, list) else np.log(shares)

"""What all trees share, and what ensembles of them do too: the raw table, the fitted `tree_` and the stored form."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from fastml._estimator import Estimator
from fastml._inputs.examples import read_rows
from fastml._inputs.parameters import check_count
from fastml._inputs.tables import Schema
from fastml._kernels.trees.cart import NO_LIMIT


def limit_of(name: str, value: Any, least: int = 1) -> int:
    """A count, or None for no limit."""
    return NO_LIMIT if value is None else min(check_count(name, value, least), NO_LIMIT)


class TableModel(Estimator):
    """`_stored` names the attributes that are stored through their class's `to_state` and `from_state`."""

    n_jobs: int | None
    _schema: Schema
    _stored: ClassVar[dict[str, Any]] = {"_schema": Schema}

    def _read(self, X: Any) -> Any:
        return read_rows(self._schema, X, type(self).__name__)

    def _new_table(self, X: Any) -> Any:
        self._check_names(X)
        return self._read(X)

    @property
    def categories_(self) -> list[np.ndarray | None]:
        """For each column, None if it holds numbers, or else its categories in the order of their codes."""
        self._require_fitted()
        return self._schema.categories

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {name: state[name].to_state() for name in self._stored if state.get(name) is not None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kinds = {name: kind for name, kind in self._stored.items() if state.get(name) is not None}
        super().__setstate__(state)
        self.__dict__.update({name: kind.from_state(state[name]) for name, kind in kinds.items()})


class TreeModel(TableModel):
    max_depth: int | None
    tree_: Any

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


class LogProbabilities:
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`; -inf where that is 0."""
        shares = self.predict_proba(X)  # type: ignore[attr-defined]
        with np.errstate(divide="ignore"):
            return [np.log(each) for each in shares] if isinstance(shares, list) else np.log(shares)

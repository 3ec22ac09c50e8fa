"""Quinlan's ID3 and C4.5."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastml._estimator import Classifier, feature_names, warn_of_column
from fastml._inputs.parameters import check_count, check_share, check_size
from fastml._inputs.tables import learn_table
from fastml._inputs.targets import as_one_output, as_weights
from fastml._kernels.trees.branching import Policy
from fastml._kernels.trees.multiway import Limits, MultiwayNodes, by_gain, by_gain_ratio, grow_multiway, prune_by_errors
from fastml._kernels.trees.multiway_routing import class_shares, stopping_nodes
from fastml._kernels.trees.table import Table, drop_rows, rank_table
from fastml._runtime.threads import thread_limit
from fastml.tree._base import LogProbabilities, TreeModel, limit_of
from fastml.tree._structure import MultiwayTree


def _ranked(X: np.ndarray, is_category: np.ndarray, weights: np.ndarray | None) -> Table:
    """The table, with the rows that have weight at the start of its lines."""
    table = rank_table(X, is_category)
    if weights is not None and not weights.all():
        drop_rows(table, weights == 0)
    return table


class _MultiwayClassifier(Classifier, LogProbabilities, TreeModel):
    _stored: ClassVar[dict[str, Any]] = {**TreeModel._stored, "tree_": MultiwayTree}
    _mixes_branches = False
    tree_: MultiwayTree

    def _grow(
        self, X: np.ndarray, is_category: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None
    ) -> MultiwayNodes:
        raise NotImplementedError

    def _read(self, X: Any) -> np.ndarray:
        return self._schema.read(X, type(self).__name__)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A weight of k counts as k copies of the row."""
        with thread_limit(self.n_jobs):
            table, schema = learn_table(X)
            classes, labels = as_one_output(y, len(table))
            if np.ndim(y if hasattr(y, "ndim") else np.asarray(y)) == 2:
                warn_of_column()
            nodes = self._grow(
                table, schema.is_category, labels[None], len(classes), as_weights(sample_weight, len(table))
            )
        tree = MultiwayTree(nodes, table.shape[1])
        self._set_fitted(
            table, feature_names(X), tree_=tree, _schema=schema, classes_=classes, n_classes_=len(classes), n_outputs_=1
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The classes' shares for each row, as (n_samples, n_classes)."""
        self._require_fitted()
        with thread_limit(self.n_jobs):
            table = self._new_table(X)
            return class_shares(self.tree_.nodes, self.tree_.parent if self._mixes_branches else None, table)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the largest share; the first in `classes_` in a tie."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_.take(winners)

    def apply(self, X: Any) -> np.ndarray:
        """The number of each row's leaf in `tree_`, or of the first node that has no branch for it."""
        self._require_fitted()
        with thread_limit(self.n_jobs):
            table = self._new_table(X)
            return stopping_nodes(self.tree_.nodes, table)


class ID3Classifier(_MultiwayClassifier):
    """A tree that splits on the column of highest information gain, with a branch for each value.

    Every distinct value is a category, numbers too, and so is a missing value. A value with no branch takes that of
    the missing values, or else gets the class shares of the node where it stops.

    Parameters
    ----------
    max_depth : int, default=None
    min_samples_split : int, default=2
        The least rows in a node that is split.
    min_gain : float, default=0.0
        The least information gain, in bits, for which a node is split.
    n_jobs : int, default=None
        The most threads to use; None means all.

    Attributes
    ----------
    tree_ : MultiwayTree
    categories_, classes_, n_classes_, feature_importances_, n_features_in_, feature_names_in_
        As for `DecisionTreeClassifier`.

    Examples
    --------
    >>> ID3Classifier().fit([["sun"], ["rain"], ["fog"]], ["out", "in", "in"]).predict([["fog"]])
    array(['in'], dtype='<U3')
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_gain: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_gain = min_gain
        self.n_jobs = n_jobs

    def _new_table(self, X: Any) -> np.ndarray:
        """Branches test equality, so a column that was float32 in fit is rounded as it was then."""
        table = super()._new_table(X)
        if table.dtype == np.float32 or not len(columns := self._schema.float32_columns):
            return table
        table = table.copy("K")
        with np.errstate(over="ignore"):
            table[:, columns] = table[:, columns].astype(np.float32)
        return table

    def _grow(
        self, X: np.ndarray, is_category: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None
    ) -> MultiwayNodes:
        limits = Limits(
            limit_of("max_depth", self.max_depth), check_count("min_samples_split", self.min_samples_split, 2), 0.0
        )
        choose = partial(by_gain, least=check_size("min_gain", self.min_gain))
        table = _ranked(X, np.ones_like(is_category), weights)
        return grow_multiway(table, labels, n_classes, weights, Policy(False, 0.0, n_classes), limits, choose)


class C45Classifier(_MultiwayClassifier):
    """C4.5: splits by gain ratio on categories and thresholds, with fractional rows and error-based pruning.

    A row whose value is missing, or has no branch, goes down every branch in proportion to their weights.
    Weights count as rows; if their mean is below 1, they are scaled to make it 1.

    Parameters
    ----------
    confidence_factor : float in (0, 0.5] or None, default=0.25
        Lower values prune more. None prunes only subtrees that mend no training error.
    min_samples_leaf : int, default=2
        The weight that at least two branches of a split must have.
    max_depth : int, default=None
    n_jobs : int, default=None
        The most threads to use; None means all.

    Attributes
    ----------
    Those of `ID3Classifier`.

    Examples
    --------
    >>> C45Classifier().fit([[1.0], [2.0], [8.0], [9.0]], [0, 0, 1, 1]).predict_proba([[7.0], [None]])
    array([[0. , 1. ],
           [0.5, 0.5]])
    """

    _mixes_branches = True

    def __init__(
        self,
        *,
        confidence_factor: float | None = 0.25,
        min_samples_leaf: int = 2,
        max_depth: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.confidence_factor = confidence_factor
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.n_jobs = n_jobs

    def _grow(
        self, X: np.ndarray, is_category: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None
    ) -> MultiwayNodes:
        least, confidence = float(check_count("min_samples_leaf", self.min_samples_leaf)), self.confidence_factor
        confidence = None if confidence is None else check_share("confidence_factor", confidence, 0.5)
        n_present = n_classes
        if weights is not None:
            weights = weights / min(1.0, weights.sum() / np.count_nonzero(weights))
            n_present = int(np.count_nonzero(np.bincount(labels[0], weights)))
        policy, limits = Policy(True, least, n_present), Limits(limit_of("max_depth", self.max_depth), 2, 2 * least)
        nodes = grow_multiway(
            _ranked(X, is_category, weights), labels, n_classes, weights, policy, limits, by_gain_ratio
        )
        return prune_by_errors(nodes, confidence)

"""LPBoost."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._estimator import Classifier
from fastml._inputs.parameters import check_count, check_share, check_size
from fastml._kernels.ensembles.exact import ExactTrees
from fastml._kernels.ensembles.lpboost import ROUNDING, boost
from fastml._kernels.trees.cart import Recipe
from fastml._kernels.trees.forest import Forest, merge
from fastml._runtime.threads import thread_limit
from fastml.ensemble._base import OpenEnsemble
from fastml.tree import DecisionTreeClassifier

_LEAST_MARGIN = 1e-6
_REPORTED = {"margin_": "margin", "objective_": "objective", "nu_": "nu", "duality_gap_": "gap", "n_iter_": "n_rounds"}


class LPBoostClassifier(Classifier, OpenEnsemble):
    """The weighted vote of stumps that has the largest soft margin, found by linear programming.

    More than two classes are each fitted against the rest.

    Parameters
    ----------
    nu : float in (0, 1], default=None
        The share of the weight that may lie inside the margin. One that is too small for noisy data leaves no margin
        and a useless vote. None takes that at which a stump needs an edge of `sqrt(total weight) / 4` to be kept.
    max_iter : int, default=1000
        The most rounds; each adds several stumps and solves the programme again.
    tol : float, default=1e-3
        The duality gap at which to stop: no vote of stumps has a soft margin larger by more.
    n_jobs, verbose
        As for `RandomForestClassifier`.

    Attributes
    ----------
    estimators_, estimator_weights_, estimator_classes_
        The stumps that have weight, their weights, which add up to 1 for each class, and the class that each votes on.
    margin_, objective_, nu_, duality_gap_, n_iter_
        The margin, and the soft margin: that less the mean shortfall over `nu_`. Arrays for more than two classes.

    Examples
    --------
    >>> LPBoostClassifier().fit([[0], [1], [2], [3], [4], [5]], [0, 0, 1, 1, 0, 0]).predict([[2.4], [7]])
    array([1, 0])
    """

    _classifies = True
    nu: float | None
    max_iter: int
    tol: float
    estimator_classes_: np.ndarray

    def __init__(
        self,
        *,
        nu: float | None = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add stumps until the gap closes. Weights count as rows, after scaling a mean below 1 up to 1."""
        nu = None if self.nu is None else check_share("nu", self.nu)
        n, tol = check_count("max_iter", self.max_iter), check_size("tol", self.tol)
        with thread_limit(self.n_jobs):
            examples = self._examples(X, y, sample_weight).weighted_only()
            examples.require_two_classes()
            (labels,), (classes,), schema = examples.targets, examples.classes, examples.schema
            weights = (
                np.ones(len(labels)) if examples.weights is None else examples.weights / min(1, examples.weights.mean())
            )
            trees = ExactTrees(examples.X, schema.is_category, Recipe("margin", 2, schema.most_categories, max_depth=1))
            voted_on = np.arange(len(classes) == 2, len(classes))
            votes = [
                boost(trees, (labels == label).view(np.int8), weights, nu, tol, self._rounds(0, n))
                for label in voted_on
            ]
        if (gap := max(vote.gap for vote in votes)) > max(tol, ROUNDING):
            warnings.warn(
                f"LPBoost stopped at max_iter={n} with a gap of {gap:.3g}. Raise it, or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        elif min(vote.objective + (vote.gap if nu is None else 0) for vote in votes) < _LEAST_MARGIN:
            warnings.warn(
                f"nu={nu} leaves no margin on this data, so the vote may be useless. Give a larger one.",
                stacklevel=3,
            )
        found = {name: [getattr(vote, field) for vote in votes] for name, field in _REPORTED.items()}
        self._finish(
            X,
            examples,
            merge([stump for vote in votes for stump in vote.stumps]),
            estimator_=DecisionTreeClassifier(max_depth=1),
            estimator_weights_=np.concatenate([vote.weights for vote in votes]),
            estimator_classes_=classes[voted_on.repeat([len(vote.stumps) for vote in votes])],
            classes_=classes,
            _seeds=np.zeros(1, np.int64),
            **{name: np.array(values) if len(votes) > 1 else values[0] for name, values in found.items()},
        )
        return self

    def _member_classes(self) -> list[np.ndarray]:
        return [np.arange(2)]

    def _votes(self, forest: Forest) -> tuple[np.ndarray | None, ...]:
        outlets = (self.estimator_classes_[:, None] == self.classes_).argmax(axis=1) * (len(self.classes_) > 2)
        return 2.0 * forest.nodes.values.argmax(axis=2) - 1, self._weights(), outlets[: forest.n_trees]

    def decision_function(self, X: Any) -> np.ndarray:
        """The vote, from -1 to 1, for each class; for two, that for the second as (n_samples,)."""
        predictor, n_classes = self._predictor(), len(self.classes_)
        with thread_limit(self.n_jobs):
            table = self._new_table(X)
            votes = predictor.add(table, np.zeros((table.shape[0], n_classes if n_classes > 2 else 1))).clip(-1, 1)
        return votes if n_classes > 2 else votes.ravel()

    def predict(self, X: Any) -> np.ndarray:
        """The class with the largest vote; the first in `classes_` in a tie."""
        votes = self.decision_function(X)
        return self.classes_.take(votes > 0 if votes.ndim == 1 else votes.argmax(axis=1))

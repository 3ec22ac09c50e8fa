"""Feature selection by genetic search. It is apart from `feature_selection`, whose functions load no scikit-learn."""

from typing import Any, Self

import narwhals as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv, cross_val_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.parallel import Parallel, delayed

from fastml._estimator import Estimator, feature_names, publish
from fastml._inputs.arrays import check_shape
from fastml._inputs.frames import as_array, is_frame
from fastml._inputs.parameters import as_seed, check_count, check_rate
from fastml.genetic import minimize

TIE = 1e-12  # of the score, for each column, so that the fewer win a tie
TINY = 1e-300  # does the same for a score of 0


def _take_columns(X: Any, columns: np.ndarray) -> Any:
    if not is_frame(X):
        return X[:, columns]
    return nw.from_native(X)[:, columns.tolist()].to_native()


class GeneticSelector(SelectorMixin, MetaEstimatorMixin, Estimator):
    """The columns with which an estimator scores best in cross-validation, as far as a genetic search finds.

    All subsets meet the same folds, and none is scored twice. All the columns together are among the first.

    Parameters
    ----------
    estimator : estimator
    scoring, cv
        As for `cross_val_score`.
    max_features : int, default=None
    feature_cost : float, default=0.0
        What each column takes off the score.
    population_size : int, default=30
    max_generations : int, default=30
    stall_generations : int or None, default=8
    random_state : int or RandomState, default=None
    verbose : bool, default=False
    n_jobs : int, default=None
        How many processes score subsets. None means this one, where the estimator has all the cores.

    Attributes
    ----------
    support_ : ndarray of bool
    best_score_ : float
        The mean score of those columns. They were chosen for it, so it is too hopeful: judge them on other rows.
    history_ : ndarray
        The best score so far, less the cost, in each generation.
    n_subsets_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X = np.random.default_rng(0).integers(0, 2, (100, 5))
    >>> GeneticSelector(DecisionTreeClassifier(), random_state=0).fit(X, X[:, 1] ^ X[:, 3]).get_support(indices=True)
    array([1, 3])
    """

    estimator: Any
    scoring: Any
    cv: Any
    max_features: int | None
    feature_cost: float
    population_size: int
    max_generations: int
    stall_generations: int | None
    random_state: Any
    verbose: bool
    n_jobs: int | None
    support_: np.ndarray

    def __init__(
        self,
        estimator: Any,
        *,
        scoring: Any = None,
        cv: Any = 5,
        max_features: int | None = None,
        feature_cost: float = 0.0,
        population_size: int = 30,
        max_generations: int = 30,
        stall_generations: int | None = 8,
        random_state: Any = None,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, groups: Any = None, **params: Any) -> Self:
        """Search. `groups` goes to the splitter, and `params`, such as `sample_weight`, to the estimator's `fit`."""
        if y is None and get_tags(self).target_tags.required:
            raise ValueError("GeneticSelector requires y to be passed, but the target y is None.")
        table, names = X if is_frame(X) else X.tocsr() if issparse(X) else as_array(X, "X"), feature_names(X)
        check_shape(table.shape, "X")
        n, cost = table.shape[1], check_rate("feature_cost", self.feature_cost, True)
        most, seed = (
            n if self.max_features is None else check_count("max_features", self.max_features),
            as_seed(self.random_state),
        )
        folds = list(check_cv(self.cv, y, classifier=is_classifier(self.estimator)).split(table, y, groups))
        options = {"scoring": self.scoring, "cv": folds, "params": params, "error_score": "raise"}
        scores: dict[bytes, float] = {}

        def mask_of(genes: np.ndarray) -> np.ndarray:
            """With too many columns or none, some are dropped or one is added, by lots that the genes decide."""
            if 0 < genes.sum() <= most:
                return genes > 0
            lots = np.random.default_rng([seed, *np.flatnonzero(genes)]).random(n)
            return np.isin(np.arange(n), np.argsort(lots - genes)[: most if genes.any() else 1])

        def objective(population: np.ndarray) -> np.ndarray:
            masks = np.array([mask_of(genes) for genes in population])
            new = {mask.tobytes(): np.flatnonzero(mask) for mask in masks if mask.tobytes() not in scores}
            found = workers(
                delayed(cross_val_score)(clone(self.estimator), _take_columns(table, columns), y, **options)
                for columns in new.values()
            )
            scores.update(zip(new, (float(each.mean()) for each in found), strict=True))
            means, sizes = np.array([scores[mask.tobytes()] for mask in masks]), masks.sum(axis=1)
            return (cost + TINY + TIE * np.abs(np.nan_to_num(means))) * sizes - means

        with Parallel(self.n_jobs) as workers:
            result = minimize(
                objective,
                n,
                genome="binary",
                vectorized=True,
                x0=np.ones(n),
                population_size=self.population_size,
                elitism=1,
                max_generations=self.max_generations,
                stall_generations=self.stall_generations,
                tol=0,
                random_state=seed,
                verbose=self.verbose,
            )
        if np.isnan(result.fun):
            raise ValueError(
                "Every subset of the columns scored NaN. Check scoring, and that each fold has enough rows."
            )
        support = mask_of(result.x)
        self._set_fitted(
            table,
            names,
            support_=support,
            best_score_=scores[support.tobytes()],
            history_=-result.history,
            n_subsets_=len(scores),
        )
        return self

    def _get_support_mask(self) -> np.ndarray:
        self._require_fitted()
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.allow_nan, tags.input_tags.sparse = inner.input_tags.allow_nan, inner.input_tags.sparse
        tags.input_tags.string, tags.target_tags.required = inner.input_tags.string, inner.target_tags.required
        return tags


publish("fastml.feature_selection", GeneticSelector)

"""Gradient boosting with exact splits."""

import warnings
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from fastml._inputs.examples import Examples
from fastml._inputs.parameters import as_seed, check_choice, check_count, check_rate, check_share, check_size
from fastml._kernels.ensembles.boosting import ExactLearner, boost
from fastml._kernels.ensembles.exact import ExactTrees
from fastml._kernels.ensembles.losses import LOGISTIC, NAMES, SQUARED, Loss, Scores, best_constant, to_scores
from fastml._kernels.ensembles.sampling import member_seeds
from fastml._kernels.trees.forest import Forest, impurity_falls
from fastml._runtime.threads import thread_limit
from fastml.ensemble._base import OpenEnsemble
from fastml.ensemble._boosted import BoostedClassifier, BoostedRegressor, Booster, check_validation_fraction, split_rows
from fastml.ensemble._wrapping import as_given, take_rows
from fastml.tree import DecisionTreeRegressor
from fastml.tree._base import LogProbabilities
from fastml.tree._structure import as_shares

_TREE_PARAMETERS = (
    *("max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf", "max_features"),
    *("max_leaf_nodes", "min_impurity_decrease", "ccp_alpha"),
)


def _scores_of(init: Any, loss: Loss, X: Any) -> np.ndarray:
    predictions = init.predict_proba(X) if loss.kind >= LOGISTIC else np.reshape(init.predict(X), (-1, 1))
    return np.ascontiguousarray(to_scores(loss, np.array(predictions, np.float64)))


class _GradientBoosting(Booster, OpenEnsemble):
    loss: str
    learning_rate: float
    n_estimators: int
    subsample: float
    criterion: str
    init: Any
    random_state: Any
    validation_fraction: float
    n_iter_no_change: int | None
    tol: float
    _init: Any  # the fitted `init`, if that is an estimator

    def _loss(self, examples: Examples) -> Loss:
        raise NotImplementedError

    def _fit_init(self, source: Any, rows: np.ndarray, train: Examples) -> Any:
        if self.init is None or isinstance(self.init, str):
            return None
        if not hasattr(self.init, "fit") or not hasattr(self.init, "predict_proba" if self._classifies else "predict"):
            raise TypeError(f"init must be None, 'zero' or an estimator of the same kind, got {self.init!r}.")
        init, weighted = clone(self.init), {} if train.weights is None else {"sample_weight": train.weights}
        init.fit(take_rows(as_given(source), rows), train.targets[0], **weighted)
        return init

    def fit(self, X: Any, y: Any, sample_weight: Any = None, monitor: Callable[..., Any] | None = None) -> Self:
        """Boost. After each round, `monitor(round, the model so far, {})` may stop it by returning True."""
        if check_choice("criterion", self.criterion, ("deprecated", "squared_error", "friedman_mse")) != "deprecated":
            warnings.warn("The parameter `criterion` has no effect. Leave it out.", FutureWarning, stacklevel=3)
        n, rate = check_count("n_estimators", self.n_estimators), check_rate("learning_rate", self.learning_rate, True)
        share, tol = check_share("subsample", self.subsample), check_size("tol", self.tol)
        check_validation_fraction(self.validation_fraction)
        patience = 0 if self.n_iter_no_change is None else check_count("n_iter_no_change", self.n_iter_no_change)
        n_done, template = (
            self._rounds_done("n_estimators", n),
            DecisionTreeRegressor(**{name: getattr(self, name) for name in _TREE_PARAMETERS}),
        )
        seed = self._seed if n_done else as_seed(self.random_state)
        with thread_limit(self.n_jobs):
            examples = self._examples(X, y, sample_weight)
            rows = np.arange(examples.X.shape[0]) if examples.weights is None else np.flatnonzero(examples.weights)
            examples = examples.weighted_only()
            loss, parts = self._loss(examples), [(rows, examples)]
            if patience:
                parts = [
                    (rows[some], examples.take(some)) for some in split_rows(examples, self.validation_fraction, seed)
                ]
            train = parts[0][1]
            start, init = (
                (self._start, self._init) if n_done else (self._constant(loss, train), self._fit_init(X, *parts[0]))
            )

            def scores_for(rows: np.ndarray, part: Examples, slopes: str | None) -> Scores:
                first = (
                    start.repeat(len(rows), axis=0)
                    if init is None
                    else _scores_of(init, loss, take_rows(as_given(X), rows))
                )
                return Scores(
                    part.targets[0], part.weights, self._predictor().add(part.X, first) if n_done else first, slopes
                )

            recipe = template._recipe(train._replace(classes=[]))
            learner = ExactLearner(
                ExactTrees(train.X, train.schema.is_category, recipe), parts[1][1].X if patience else None
            )
            scores = scores_for(*parts[0], "plain"), scores_for(*parts[1], None) if patience else None
            n_drawn = None if share == 1 else max(1, int(share * train.X.shape[0]))
            factor = 2 if loss.kind == SQUARED or (loss.kind == LOGISTIC and start.size == 1) else 1  # to a deviance
            history, n_new = np.empty((n - n_done + 1, 3)), 0  # the losses before the rounds, and after each

            def finish(model: Any) -> Any:
                forest, fitted = self._extended(n_done, learner.forest() if n_new else None, start.size, rate)
                fitted |= self._history(n_done, history[: n_new + 1], share < 1)
                fitted |= {"_loss_name": NAMES[loss.kind], "_start": start, "_init": init, "_seed": seed}
                fitted |= {
                    "_seeds": member_seeds(seed, 0, forest.n_trees),
                    "n_estimators_": forest.n_trees // start.size,
                }
                fitted |= (
                    {"classes_": train.classes[0], "n_classes_": len(train.classes[0])} if self._classifies else {}
                )
                n_features = template._count_features(train.X.shape[1])
                model._finish(X, examples, forest, estimator_=template, max_features_=n_features, **fitted)
                return model

            for n_new, losses in enumerate(boost(learner, loss, *scores, rate, seed, self._rounds(n_done, n), n_drawn)):
                history[n_new] = [factor * each for each in losses]
                if monitor and n_new and monitor(n_done + n_new - 1, finish(copy(self)), {}):
                    break
                if n_new > patience > 0 and history[n_new, 2] + tol >= history[n_new - patience : n_new, 2].max():
                    break
            return finish(self)

    def _constant(self, loss: Loss, train: Examples) -> np.ndarray:
        start = to_scores(loss, best_constant(loss, train.targets[0], train.weights, sum(map(len, train.classes))))
        return start * 0 if isinstance(self.init, str) and check_choice("init", self.init, ("zero",)) else start

    def _history(self, n_done: int, losses: np.ndarray, has_bags: bool) -> dict[str, Any]:
        """The attributes that have a value for each round. The first losses are those before any of this fit."""
        new = {"train_score_": losses[1:, 0]}
        if has_bags:
            new |= {"oob_scores_": losses[1:, 1], "oob_improvement_": -np.diff(losses[:, 1])}
        fitted: dict[str, Any] = {
            name: np.append(vars(self).get(name, np.zeros(n_done))[:n_done], values) for name, values in new.items()
        }
        return fitted | ({"oob_score_": float(fitted["oob_scores_"][-1])} if has_bags else {})

    def _member_classes(self) -> list[np.ndarray]:
        return []

    def _unpack(self, forest: Forest) -> Any:
        return np.fromiter(super()._unpack(forest), object).reshape(-1, self.n_trees_per_iteration_)

    def _first_scores(self, source: Any, n_rows: int) -> np.ndarray:
        if self._init is None:
            return super()._first_scores(source, n_rows)
        return _scores_of(self._init, Loss(NAMES.index(self._loss_name)), as_given(source))

    @property
    def init_(self) -> Any:
        """The estimator whose predictions the rounds start from, or "zero"."""
        self._require_fitted()
        if self._init is not None or isinstance(self.init, str):
            return self.init if self._init is None else self._init
        (constant,), X = (
            self._predictions(self._start),
            np.zeros((vars(self).get("n_classes_", 1), self.n_features_in_)),
        )
        return (
            DummyClassifier().fit(X, np.arange(len(X)), constant)
            if self._classifies
            else DummyRegressor().fit(X, constant)
        )

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity, over all the trees."""
        return as_shares(sum(impurity_falls(self._forest(), self.n_features_in_), np.zeros(1)))

    def apply(self, X: Any) -> np.ndarray:
        """The number of each row's leaf in each tree, as (n_samples, n_estimators), and for a classifier by score."""
        predictor = self._predictor()
        with thread_limit(self.n_jobs):
            leaves = predictor.leaves(self._new_table(X))
        return leaves.reshape(len(leaves), -1, self.n_trees_per_iteration_) if self._classifies else leaves

    def to_shap(self) -> dict[str, Any]:
        """What `shap.TreeExplainer` takes. Its values add up to `decision_function`, or to a regressor's `predict`."""
        if vars(self).get("_init") is not None:
            raise ValueError("SHAP explains only trees, but this model starts from an `init` estimator.")
        return super().to_shap()


class GradientBoostingClassifier(BoostedClassifier, LogProbabilities, _GradientBoosting):
    """A sum of exact regression trees, each fitted to the slope of the loss so far.

    Parameters
    ----------
    loss : {"log_loss", "exponential"}, default="log_loss"
    learning_rate : float, default=0.1
    n_estimators : int, default=100
        The rounds; each has a tree for every class, or one for two classes.
    subsample : float, default=1.0
        The share of the rows that each round draws.
    init : estimator or "zero", default=None
        What to start from; None means the best constant.
    n_iter_no_change : int, default=None
        If given, stop when the loss on `validation_fraction` of the rows is not `tol` below any of so many before.
    warm_start, random_state, n_jobs, verbose
        As for `RandomForestClassifier`.

    The other parameters are those of `fastml.tree.DecisionTreeRegressor`.

    Attributes
    ----------
    estimators_, n_estimators_, n_trees_per_iteration_, train_score_, init_, classes_, feature_importances_
    oob_scores_, oob_score_, oob_improvement_
        As in scikit-learn.

    Examples
    --------
    >>> GradientBoostingClassifier().fit([["oak"], ["ash"], [None]], ["keep", "fell", "keep"]).predict([["ash"]])
    array(['fell'], dtype='<U4')
    """

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _loss(self, examples: Examples) -> Loss:
        name = check_choice("loss", self.loss, ("log_loss", "exponential"))
        examples.require_two_classes()
        if name == "exponential" and len(examples.classes[0]) > 2:
            raise ValueError(
                f"loss='exponential' takes two classes, but y has {len(examples.classes[0])}. Use 'log_loss'."
            )
        return Loss(NAMES.index(name))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """The scores after each round; as in scikit-learn, two classes give (n_samples, 1)."""
        return self._staged_scores(X)


class GradientBoostingRegressor(BoostedRegressor, _GradientBoosting):
    """The same for numbers as `GradientBoostingClassifier`.

    `loss` is "squared_error", "absolute_error", "quantile" (that at `alpha`) or "huber", which is absolute for the
    residuals past their `alpha` quantile.

    Examples
    --------
    >>> GradientBoostingRegressor().fit([[0], [9]], [10, 90]).predict([[8]]).round(1)
    array([90.])
    """

    alpha: float

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _loss(self, examples: Examples) -> Loss:
        return Loss(
            NAMES.index(check_choice("loss", self.loss, NAMES[:4])), check_share("alpha", self.alpha, closed="neither")
        )

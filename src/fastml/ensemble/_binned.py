"""Gradient boosting on binned columns."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.metrics import check_scoring

from fastml._estimator import feature_names
from fastml._inputs.arrays import as_dense
from fastml._inputs.constraints import by_column, declared_categories, interacting_groups
from fastml._inputs.examples import Examples, read_more
from fastml._inputs.frames import column_labels
from fastml._inputs.parameters import (
    as_seed,
    check_choice,
    check_count,
    check_flag,
    check_rate,
    check_share,
    check_size,
)
from fastml._inputs.targets import check_counts, with_class_weights
from fastml._kernels.ensembles.binned import BinnedLearner, Settings
from fastml._kernels.ensembles.binning import find_bins
from fastml._kernels.ensembles.boosting import boost
from fastml._kernels.ensembles.losses import LOGISTIC, NAMES, Loss, Scores, best_constant, to_scores
from fastml._kernels.ensembles.sampling import held_out
from fastml._runtime.threads import thread_limit
from fastml.ensemble._boosted import BoostedClassifier, BoostedRegressor, Booster, check_validation_fraction, split_rows
from fastml.ensemble._wrapping import as_given, take_rows
from fastml.tree._base import limit_of
from fastml.tree._binary import as_directions

STOPS_EARLY_PAST_ROWS = SCORED_ROWS = 10_000


class _Part(NamedTuple):
    """The rows to train or to validate on, and where they are in what the user gave."""

    examples: Examples
    source: Any
    rows: np.ndarray


def _with_weight(examples: Examples, source: Any) -> _Part:
    rows = np.arange(examples.X.shape[0]) if examples.weights is None else np.flatnonzero(examples.weights)
    return _Part(examples.weighted_only(), source, rows)


class _HistGradientBoosting(Booster):
    loss: str
    learning_rate: float
    max_iter: int
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    l2_regularization: float
    max_features: float
    max_bins: int
    categorical_features: Any
    monotonic_cst: Any
    interaction_cst: Any
    early_stopping: bool | str
    scoring: Any
    validation_fraction: float | None
    n_iter_no_change: int
    tol: float
    random_state: Any

    def _loss(self, examples: Examples) -> Loss:
        raise NotImplementedError

    def _settings(self, examples: Examples, names: np.ndarray | None) -> Settings:
        is_category = examples.schema.is_category
        return Settings(
            limit_of("max_depth", self.max_depth),
            None if self.max_leaf_nodes is None else check_count("max_leaf_nodes", self.max_leaf_nodes, 2),
            limit_of("min_samples_leaf", check_count("min_samples_leaf", self.min_samples_leaf)),
            check_rate("l2_regularization", self.l2_regularization, True),
            float(self.learning_rate),
            as_directions(by_column(self.monotonic_cst, names, len(is_category)), is_category, examples.classes, 1),
            check_share("max_features", self.max_features),
            interacting_groups(self.interaction_cst, names, len(is_category)),
        )

    def _training(self, X: Any, y: Any, sample_weight: Any) -> _Part:
        examples = self._examples(X, y, sample_weight)
        weights = with_class_weights(
            getattr(self, "class_weight", None), examples.classes, examples.targets, examples.weights
        )
        declared = declared_categories(self.categorical_features, feature_names(X), examples.X.shape[1])
        return _with_weight(examples._replace(X=as_dense(examples.X), weights=weights).with_categories(declared), X)

    def _parts(self, whole: _Part, seed: int, X_val: Any, y_val: Any, weights_val: Any) -> tuple[list[_Part], bool]:
        """The training part and any to validate on, and whether to stop early."""
        if self.validation_fraction is not None:
            check_validation_fraction(self.validation_fraction)
        is_given = X_val is not None or y_val is not None
        if isinstance(self.early_stopping, str) and check_choice("early_stopping", self.early_stopping, ("auto",)):
            stops = len(whole.rows) > STOPS_EARLY_PAST_ROWS
        elif not (stops := check_flag("early_stopping", self.early_stopping)) and is_given:
            raise ValueError("X_val and y_val are given, but early_stopping is False.")
        if is_given:
            if X_val is None or y_val is None:
                raise ValueError("X_val and y_val must be given together.")
            if column_labels(X_val) and column_labels(whole.source) not in (None, column_labels(X_val)):
                raise ValueError(f"X_val must have the columns of X, in order: {column_labels(whole.source)}.")
            given = read_more(whole.examples, X_val, y_val, weights_val, type(self).__name__)
            return [whole, _with_weight(given, X_val)][: 1 + stops], stops
        if not stops or self.validation_fraction is None:
            return [whole], stops
        split = split_rows(whole.examples, self.validation_fraction, seed)
        return [_Part(whole.examples.take(some), whole.source, whole.rows[some]) for some in split], stops

    def _scorer(
        self, part: _Part, scores: Scores, model: Any, grown: Callable[[], Any], few: bool
    ) -> Callable[[], float]:
        """`scoring` of the part, or of a `few` rows. `model` stands for the `grown` one, and knows their scores."""
        examples, scorer, n = part.examples, check_scoring(self, self.scoring), len(part.rows)
        labels = examples.targets[0] if examples.classes else None
        some = (
            np.flatnonzero(held_out(model._seed, n, SCORED_ROWS, labels)) if few and n > SCORED_ROWS else np.arange(n)
        )
        X, y = take_rows(as_given(part.source), part.rows[some]), examples.targets[0, some]
        y, weighted = examples.classes[0][y] if examples.classes else y, {}
        if examples.weights is not None:
            weighted = {"sample_weight": examples.weights[some]}
        model = copy(model)
        model._scores = lambda rows: scores.raw.T[some] if rows is X else grown()._scores(rows)
        return lambda: scorer(model, X, y, **weighted)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Boost. Early stopping watches `X_val` if it is given, or else `validation_fraction` of X."""
        n, rate = check_count("max_iter", self.max_iter), check_rate("learning_rate", self.learning_rate)
        patience, tol = check_count("n_iter_no_change", self.n_iter_no_change), check_size("tol", self.tol)
        if check_count("max_bins", self.max_bins, 2) > 255:
            raise ValueError(f"max_bins must be at most 255, got {self.max_bins}.")
        n_done, by_loss = self._rounds_done("max_iter", n), isinstance(self.scoring, str) and self.scoring == "loss"
        seed = self._seed if n_done else as_seed(self.random_state)
        with thread_limit(self.n_jobs):
            whole = self._training(X, y, sample_weight)
            loss, settings = self._loss(whole.examples), self._settings(whole.examples, feature_names(X))
            parts, stops = self._parts(whole, seed, X_val, y_val, sample_weight_val)
            train, held = parts[0].examples, parts[1].examples.X if parts[1:] else None
            constant = best_constant(loss, train.targets[0], train.weights, sum(map(len, train.classes)))
            start, scores = self._start if n_done else to_scores(loss, constant), list[Scores]()
            for (part, *_), slopes in zip(parts, ("weighted", None), strict=False):
                first = self._predictor().add(part.X, start.repeat(len(part.X), axis=0)) if n_done else start
                scores.append(Scores(part.targets[0], part.weights, first, slopes))
            binning = find_bins(train.X, train.weights, train.schema.is_category, self.max_bins, seed)
            learner = BinnedLearner(train.X, held, binning, settings, train.weights)
            histories = [list(vars(self)[name] if n_done else []) for name in ("train_score_", "validation_score_")]

            def finish(model: Any, n_new: int) -> Any:
                forest, fitted = None, dict[str, Any](n_trees_per_iteration_=start.size)
                if n_done or n_new:
                    forest, fitted = self._extended(n_done, learner.forest() if n_new else None, start.size, rate)
                fitted |= {"_loss_name": NAMES[loss.kind], "_start": start, "_seed": seed, "n_iter_": n_done + n_new}
                fitted |= {"train_score_": np.array(histories[0]), "validation_score_": np.array(histories[1])}
                fitted |= {"classes_": train.classes[0]} if self._classifies else {}
                is_category = binning.is_category.copy() if binning.is_category.any() else None
                model._finish(X, train, forest, do_early_stopping_=stops, is_categorical_=is_category, **fitted)
                return model

            scorers, n_new = [], 0
            if stops and not by_loss:
                model, grown = finish(copy(self), 0), lambda: finish(copy(self), n_new)
                scorers = [
                    self._scorer(*pair, model, grown, pair[0] is parts[0]) for pair in zip(parts, scores, strict=True)
                ]
            rounds = boost(
                learner,
                loss,
                scores[0],
                scores[1] if parts[1:] else None,
                rate,
                seed,
                self._rounds(n_done, n),
                None,
                stops and by_loss,
            )
            for n_new, losses in enumerate(rounds):
                if not stops or (n_done and not n_new):
                    continue
                found = [scorer() for scorer in scorers] or [-losses.in_bag, -losses.held][: len(parts)]
                for history, score in zip(histories, found, strict=False):
                    history.append(score)
                watched = histories[len(parts) - 1]
                if n_new and len(watched) > patience and not max(watched[-patience:]) > watched[-patience - 1] + tol:
                    break
            return finish(self, n_new)


class HistGradientBoostingClassifier(BoostedClassifier, _HistGradientBoosting):
    """Gradient boosting of trees that grow best first on binned columns, for large tables.

    Parameters
    ----------
    loss : {"log_loss"}, default="log_loss"
    learning_rate : float, default=0.1
    max_iter : int, default=100
        The rounds; each has a tree for every class, or one for two classes.
    max_leaf_nodes, max_depth, min_samples_leaf : int, default=31, None and 20
    l2_regularization : float, default=0.0
        What is added to a leaf's curvature.
    max_features : float, default=1.0
        The share of the columns that each node draws.
    max_bins : int, default=255
        Of more categories than this, the rarest count as missing.
    categorical_features : mask, or list of numbers or names, default="from_dtype"
        Columns of numbers that stand for categories. Text and categorical columns always are.
    monotonic_cst : array or dict of -1, 0 and 1, default=None
    interaction_cst : list of lists of columns, "pairwise" or "no_interactions", default=None
        The groups of columns that may meet on a path; those left out form one more.
    early_stopping : bool or "auto", default="auto"
        Whether to stop when `scoring` has not gained `tol` in `n_iter_no_change` rounds; "auto" past 10,000 rows.
    scoring : str, callable or None, default="loss"
    validation_fraction : int, float or None, default=0.1
        The rows that are held out for that; None scores the training rows.
    class_weight : dict or "balanced", default=None
    warm_start, random_state, n_jobs, verbose
        As for `RandomForestClassifier`.

    Attributes
    ----------
    n_iter_, n_trees_per_iteration_, do_early_stopping_, train_score_, validation_score_, is_categorical_, classes_
        As in scikit-learn.

    Examples
    --------
    >>> HistGradientBoostingClassifier().fit([["oak"], ["ash"]] * 20, ["keep", "fell"] * 20).predict([["ash"]])
    array(['fell'], dtype='<U4')
    """

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _loss(self, examples: Examples) -> Loss:
        check_choice("loss", self.loss, ("log_loss",))
        return Loss(LOGISTIC)

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        return (scores.ravel() if scores.shape[1] == 1 else scores for scores in self._staged_scores(X))


class HistGradientBoostingRegressor(BoostedRegressor, _HistGradientBoosting):
    """The same for numbers as `HistGradientBoostingClassifier`.

    `loss` is "squared_error", "absolute_error", "quantile" (at `quantile`), or with a log link "poisson" or "gamma".

    Examples
    --------
    >>> HistGradientBoostingRegressor().fit([[0], [9]] * 20, [10, 90] * 20).predict([[8]]).round(1)
    array([90.])
    """

    quantile: float | None

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _loss(self, examples: Examples) -> Loss:
        name = check_choice("loss", self.loss, ("squared_error", "absolute_error", "quantile", "poisson", "gamma"))
        if name == "poisson":
            check_counts(examples.targets)
        if name == "gamma" and not examples.targets.min() > 0:
            raise ValueError("loss='gamma' requires strictly positive y.")
        return Loss(
            NAMES.index(name), check_share("quantile", self.quantile, closed="neither") if name == "quantile" else 0.5
        )

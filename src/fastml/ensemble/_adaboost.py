"""AdaBoost of any estimator."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import has_fit_parameter

from fastml._estimator import Classifier
from fastml._inputs.examples import Examples
from fastml._inputs.parameters import as_random, as_seed, check_choice, check_count, check_rate
from fastml._inputs.targets import as_scored_labels, with_class_weights
from fastml._kernels.ensembles.adaboost import Fit, boost, relative_losses, weighted_medians
from fastml._kernels.ensembles.exact import ExactTrees
from fastml._kernels.ensembles.sampling import count_hits, member_seeds
from fastml._kernels.ensembles.stumps import MOST_CLASSES, Stumps
from fastml._kernels.trees.cart import Recipe
from fastml._kernels.trees.forest import Forest, impurity_falls, merge
from fastml._runtime.threads import thread_limit
from fastml.ensemble._wrapping import Wrapper, seeded, take_rows
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._base import LogProbabilities
from fastml.tree._binary import class_attributes
from fastml.tree._structure import as_shares

MEDIAN_CELLS = 2**20  # rows times members, at a time
Members = Callable[[int], Any]  # the first so many: a forest, or a list of other estimators


class _AdaBoost(Wrapper):
    n_estimators: int
    learning_rate: float
    random_state: Any

    def _tree_learner(self, template: Any, examples: Examples, seeds: np.ndarray) -> tuple[Fit, Members]:
        raise NotImplementedError

    def _other_learner(self, template: Any, examples: Examples) -> tuple[Fit, Members]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit members until there are `n_estimators`, or one is perfect or no better than chance."""
        template, n = self._template(), check_count("n_estimators", self.n_estimators)
        rate, is_tree = check_rate("learning_rate", self.learning_rate), self._is_tree(template)
        with thread_limit(self.n_jobs):
            examples = (self._examples if is_tree else self._given_examples)(X, y, sample_weight).weighted_only(
                take_rows
            )
            seeds = np.zeros(n, np.int64)
            fit, members = (
                self._tree_learner(template, examples, seeds) if is_tree else self._other_learner(template, examples)
            )
            n_classes = np.count_nonzero(np.bincount(examples.targets[0])) if self._classifies else 2
            errors, weights = boost(
                fit, examples.X.shape[0], examples.weights, int(n_classes), rate, self._rounds(0, n)
            )
            kept, padding = members(len(errors)), np.zeros(n - len(errors))
        fitted: dict[str, Any] = {
            "estimator_errors_": np.append(errors, padding + 1),
            "estimator_weights_": np.append(weights, padding),
        }
        fitted |= class_attributes(examples.classes) | {"_others": [] if is_tree else kept, "_seeds": seeds}
        self._finish(X, examples, kept if is_tree else None, estimator_=template, **fitted)
        return self

    @property
    def feature_importances_(self) -> Any:
        """The weighted mean of the members'."""
        weights = self._weights()
        if self._grove is None:
            each = (member.feature_importances_ for member in self._others)
        else:
            each = (as_shares(falls) for falls in impurity_falls(self._forest(), self.n_features_in_))
        return sum(weight * shares for weight, shares in zip(weights / weights.sum(), each, strict=True))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each member."""
        metric, y = (accuracy_score, as_scored_labels(y)) if self._classifies else (r2_score, y)
        return (metric(y, found, sample_weight=sample_weight) for found in self.staged_predict(X))


class AdaBoostClassifier(Classifier, LogProbabilities, _AdaBoost):
    """SAMME: a weighted vote of members, each fitted with more weight on the rows that the last got wrong.

    Parameters
    ----------
    estimator : classifier that takes `sample_weight`, default=None
        None means a stump. fastml's trees sort X once for all rounds.
    n_estimators : int, default=50
    learning_rate : float, default=1.0
        The factor of each member's weight.
    random_state : int or RandomState, default=None
        Seeds the members.
    n_jobs, verbose
        As for `RandomForestClassifier`.

    Attributes
    ----------
    estimators_, estimator_errors_, estimator_weights_, classes_, n_classes_, feature_importances_
        As in scikit-learn.

    Examples
    --------
    >>> AdaBoostClassifier(n_estimators=2).fit([[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]).estimator_errors_
    array([0.16666667, 0.1       ])
    """

    _classifies = True

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def _default(self) -> Any:
        return DecisionTreeClassifier(max_depth=1)

    def _member_classes(self) -> list[np.ndarray]:
        return self._class_lists()

    def _tree_learner(self, template: Any, examples: Examples, seeds: np.ndarray) -> tuple[Fit, Members]:
        recipe, labels, grown = template._recipe(examples), examples.targets, list[Forest]()
        trees = ExactTrees(examples.X, examples.schema.is_category, recipe)
        seeds[:] = member_seeds(as_seed(self.random_state), 0, len(seeds))
        is_plain = not len(recipe.directions) and recipe == Recipe(
            "gini", recipe.n_classes, max_depth=1, directions=recipe.directions
        )
        is_complete = trees.table.n_lined and not trees.table.has_missing.any()
        if is_plain and is_complete and template.class_weight is None and recipe.n_classes <= MOST_CLASSES:
            stumps = Stumps(trees.table, labels[0], recipe.n_classes)
            return stumps.fit, stumps.forest

        factors: Any = with_class_weights(
            template.class_weight, examples.classes, labels, None
        )  # the same in each round

        def fit(weights: np.ndarray) -> tuple[np.ndarray, None]:
            tree, leaves = trees.grow(
                labels, weights if factors is None else weights * factors, seeds[len(grown) :][:1]
            )
            grown.append(tree)
            return (tree.nodes.values[:, 0].argmax(axis=1).take(leaves[0]) != labels[0]).view(np.int8), None

        return fit, lambda n: merge(grown[:n])

    def _other_learner(self, template: Any, examples: Examples) -> tuple[Fit, Members]:
        if not has_fit_parameter(template, "sample_weight"):
            raise ValueError(f"{type(template).__name__} doesn't support sample_weight, which AdaBoost needs.")
        draw, members = partial(as_random(self.random_state).randint, 2**31 - 1), list[Any]()
        y = examples.classes[0].take(examples.targets[0])

        def fit(weights: np.ndarray) -> tuple[np.ndarray, None]:
            members.append(member := seeded(template, draw))
            member.fit(examples.X, y, sample_weight=weights.copy())
            return (np.ravel(member.predict(examples.X)) != y).view(np.int8), None

        return fit, lambda n: members[:n]

    def _ballots(self) -> np.ndarray:
        """What a member that predicts each class adds to the decision function, before its weight."""
        n = self.n_classes_
        return np.array([[-2.0], [2.0]]) if n == 2 else (np.eye(n) * n - 1) / max(n - 1, 1)

    def _votes(self, forest: Forest) -> tuple[np.ndarray | None, ...]:
        return self._ballots()[forest.nodes.values[:, 0].argmax(axis=1)], self._weights()

    def _decisions(self, X: Any, in_stages: bool) -> Iterator[np.ndarray]:
        weights, predictor = self._weights(), self._grove and self._predictor()
        with thread_limit(self.n_jobs):
            X = self._new_table(X) if predictor else self._new_given(X)
        sums, first = np.zeros((X.shape[0], self.n_classes_ if self.n_classes_ > 2 else 1)), 0
        for stop in range(1 if in_stages else len(weights), len(weights) + 1):
            with thread_limit(self.n_jobs):
                if predictor:
                    predictor.add(X, sums, (first, stop))
                for member, weight in zip(self._others[first:stop], weights[first:], strict=False):
                    sums += (
                        weight
                        * self._ballots()[(np.reshape(member.predict(X), (-1, 1)) == self.classes_).argmax(axis=1)]
                    )
            first, decisions = stop, sums / weights[:stop].sum()
            yield decisions.ravel() if self.n_classes_ == 2 else decisions

    def _winners(self, decisions: np.ndarray) -> np.ndarray:
        return self.classes_.take(decisions > 0 if decisions.ndim == 1 else decisions.argmax(axis=1))

    def _shares(self, decisions: np.ndarray) -> np.ndarray:
        scores = np.outer(decisions, (-0.5, 0.5)) if decisions.ndim == 1 else decisions / max(self.n_classes_ - 1, 1)
        return softmax(scores, axis=1)

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's weighted vote, as (n_samples, n_classes); for two, the second's lead as (n_samples,)."""
        return next(self._decisions(X, False))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the heaviest vote; the first in `classes_` in a tie."""
        return self._winners(self.decision_function(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the votes."""
        return self._shares(self.decision_function(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        return self._decisions(X, True)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return (self._winners(decisions) for decisions in self._decisions(X, True))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        return (self._shares(decisions) for decisions in self._decisions(X, True))


class AdaBoostRegressor(RegressorMixin, _AdaBoost):
    """R2: the weighted median of members, each fitted on rows drawn by how badly the earlier ones did on them.

    `loss` is "linear", "square" or "exponential", and the default estimator a tree of depth 3. The other parameters and
    the attributes are those of `AdaBoostClassifier`.

    Examples
    --------
    >>> AdaBoostRegressor(random_state=0).fit([[0], [9]] * 10, [10, 90] * 10).predict([[8]])
    array([90.])
    """

    _classifies = False
    loss: str

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def _default(self) -> Any:
        return DecisionTreeRegressor(max_depth=3)

    def _resampling(
        self, y: np.ndarray, prepare: Callable[[Any], Any], predict: Callable[[Any, np.ndarray], np.ndarray]
    ) -> Fit:
        """A round prepares a member with seeds, and then fits it on its counts of the rows: scikit-learn's draws."""
        random, loss = (
            as_random(self.random_state),
            check_choice("loss", self.loss, ("linear", "square", "exponential")),
        )

        def fit(weights: np.ndarray) -> tuple[np.ndarray, None]:
            member = prepare(partial(random.randint, 2**31 - 1))
            return relative_losses(predict(member, count_hits(weights, random.random_sample(len(y)))) - y, loss), None

        return fit

    def _tree_learner(self, template: Any, examples: Examples, seeds: np.ndarray) -> tuple[Fit, Members]:
        trees = ExactTrees(examples.X, examples.schema.is_category, template._recipe(examples), examples.targets)
        grown = list[Forest]()

        def predict(seed: int, counts: np.ndarray) -> np.ndarray:
            seeds[len(grown)] = seed
            tree, leaves = trees.grow(examples.targets, counts, np.array([seed]))
            grown.append(tree)
            return tree.nodes.values.take(leaves[0])

        return self._resampling(examples.targets[0], lambda draw: draw(), predict), lambda n: merge(grown[:n])

    def _other_learner(self, template: Any, examples: Examples) -> tuple[Fit, Members]:
        members, y = list[Any](), examples.targets[0]

        def predict(member: Any, counts: np.ndarray) -> np.ndarray:
            rows = np.arange(len(y)).repeat(counts.astype(np.intp))
            member.fit(take_rows(examples.X, rows), y[rows])
            members.append(member)
            return np.ravel(member.predict(examples.X))

        return self._resampling(y, partial(seeded, template), predict), lambda n: members[:n]

    def _predictions(self, X: Any) -> Iterator[np.ndarray]:
        """Of each member, for some of the rows at a time."""
        if self._grove is None:
            X = self._new_given(X)
            yield np.column_stack([member.predict(X) for member in self._others]).astype(np.float64, order="C")
            return
        forest, table = self._forest(), self._new_table(X)
        step = math.ceil(MEDIAN_CELLS / forest.n_trees)
        for top in range(0, table.shape[0], step):
            some = table[top : top + step] if table.shape[0] > step else table
            some = np.ascontiguousarray(some) if type(some) is np.ndarray else some
            yield forest.nodes.values.take(self._predictor().leaves(some) + forest.starts[:-1])

    def predict(self, X: Any) -> np.ndarray:
        """The weighted median of the members."""
        weights = self._weights()
        with thread_limit(self.n_jobs):
            return np.concatenate([weighted_medians(some, weights) for some in self._predictions(X)])

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        weights = self._weights()
        with thread_limit(self.n_jobs):
            predictions = np.concatenate(list(self._predictions(X)))
        for stop in range(1, len(weights) + 1):
            with thread_limit(self.n_jobs):
                medians = weighted_medians(np.ascontiguousarray(predictions[:, :stop]), weights[:stop])
            yield medians

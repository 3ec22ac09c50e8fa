"""Bagging of any estimator, and random subspaces."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from fastml._inputs.examples import Examples
from fastml._inputs.parameters import check_count, check_flag, check_share
from fastml._inputs.tables import Schema
from fastml._inputs.targets import with_class_weights
from fastml._kernels.ensembles.sampling import Sampler
from fastml._kernels.trees.forest import Forest, some_trees, with_columns
from fastml._runtime.launch import sleeping_threads
from fastml._runtime.threads import thread_limit
from fastml.ensemble._averaging import Averaging, AveragingClassifier, AveragingRegressor
from fastml.ensemble._wrapping import Wrapper, seeded, take_columns, take_rows
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._binary import class_attributes


def _fit_member(
    template: Any, examples: Examples, sampler: Sampler, seed: int, columns: np.ndarray, params: dict[str, Any]
) -> Any:
    """On its rows alone, each once with a weight if it takes weights."""
    random, counts = np.random.default_rng([seed, 1]), sampler.counts(np.array([seed]))[0]
    member, rows, weighted = seeded(template, lambda: int(random.integers(2**31 - 1))), np.flatnonzero(counts), {}
    if has_fit_parameter(member, "sample_weight"):
        weights = counts if sampler.replaces or sampler.weights is None else counts * sampler.weights
        if examples.classes:  # a row of no weight for each class that was not drawn, which keeps the member's shape
            labels = examples.targets[0]
            absent = np.setdiff1d(np.arange(len(examples.classes[0])), labels[rows])
            rows = np.append(rows, np.array([(labels == label).argmax() for label in absent], np.intp))
        weighted = {"sample_weight": weights[rows]}
    elif not sampler.replaces and sampler.weights is not None:
        raise ValueError(f"{type(member).__name__} takes no sample_weight, so weights need bootstrap=True.")
    else:
        rows = sampler.rows(seed)
    params = {
        name: take_rows(value, rows) if np.shape(value)[:1] == counts.shape else value for name, value in params.items()
    }
    y = examples.targets[0, rows] if len(examples.targets) == 1 else examples.targets.T[rows]
    member.fit(take_columns(take_rows(examples.X, rows), columns), y, **weighted, **params)
    return member


def _member_values(member: Any, X: Any, n_classes: int, **params: Any) -> np.ndarray:
    """(n_rows, n_classes or n_outputs). A member without probabilities gives all to the class that it predicts."""
    if not n_classes:
        return np.reshape(member.predict(X, **params), (X.shape[0], -1))
    shares = np.zeros((X.shape[0], n_classes))
    if hasattr(member, "predict_proba"):
        shares[:, member.classes_] = member.predict_proba(X, **params)[:, : len(member.classes_)]
    else:
        shares[np.arange(len(shares)), member.predict(X, **params)] = 1
    return shares


class _Bagging(Wrapper, Averaging):
    max_features: float
    bootstrap_features: bool
    estimators_features_: list[np.ndarray]
    _columns: list[np.ndarray]  # of the trees in the grove, whatever the user has done to the list above

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def _draw_columns(self, n_columns: int, seeds: np.ndarray) -> list[np.ndarray]:
        replaces = check_flag("bootstrap_features", self.bootstrap_features)
        if not isinstance(self.max_features, Integral):
            n = max(1, int(check_share("max_features", self.max_features) * n_columns))
        elif (n := check_count("max_features", self.max_features)) > n_columns:
            raise ValueError(f"max_features must be at most the {n_columns} features of X, got {n}.")
        if n == n_columns and not replaces:
            return [np.arange(n) for _ in seeds]
        return [np.random.default_rng(seed).choice(n_columns, n, replaces) for seed in seeds.tolist()]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the members. With `bootstrap`, a row's weight is its chance of being drawn."""
        template = self._template()
        is_tree = self._is_tree(template) and not fit_params
        if self._goes_on() and is_tree != (self._grove is not None):
            raise ValueError("With warm_start, estimator must stay of the same kind.")
        with thread_limit(self.n_jobs), sleeping_threads():
            examples = (self._examples if is_tree or isinstance(X, Examples) else self._given_examples)(
                X, y, sample_weight
            )
            sampler, (seeds, n_kept) = self._sampler(examples), self._all_seeds()
            new = self._draw_columns(examples.X.shape[1], seeds[n_kept:])
            columns, forest, others = (self.estimators_features_[:n_kept] if n_kept else []) + new, None, []
            if is_tree:
                forest = self._grow_bag(template, examples, sampler, seeds, n_kept, new)
            else:
                fit, numbers = delayed(_fit_member), self._rounds(n_kept, len(seeds))
                jobs = (fit(template, examples, sampler, int(seeds[at]), columns[at], fit_params) for at in numbers)
                others = (list(self._others) if n_kept else []) + Parallel(self.n_jobs)(jobs)
            fitted = class_attributes(examples.classes) | {"n_outputs_": len(examples.targets)}
            if self.oob_score and forest:
                fitted |= self._out_of_bag(examples, *self._sums_out_of_bag(forest, examples.X, sampler, seeds))
            elif self.oob_score:
                fitted |= self._out_of_bag(examples, *_others_out_of_bag(others, columns, examples, sampler, seeds))
        fitted |= {"_others": others, "_seeds": seeds, "_columns": columns.copy(), "_draws": tuple(sampler)}
        self._finish(X, examples, forest, estimator_=template, estimators_features_=columns, **fitted)
        return self

    def _grow_bag(
        self,
        template: Any,
        examples: Examples,
        sampler: Sampler,
        seeds: np.ndarray,
        n_kept: int,
        columns: list[np.ndarray],
    ) -> Forest:
        class_weight, weights = getattr(template, "class_weight", None), None if sampler.replaces else examples.weights
        numbers = [np.arange(len(each)) for each in examples.classes]  # which all members have for classes

        def weigh(counts: np.ndarray) -> np.ndarray | None:
            return with_class_weights(
                class_weight, numbers, examples.targets, counts if weights is None else counts * weights
            )

        is_even = class_weight is None and weights is None
        has_all = all(np.array_equal(some, np.arange(examples.X.shape[1])) for some in columns)
        return self._grow_trees(
            template, examples, sampler, seeds, n_kept, None if is_even else weigh, None if has_all else columns
        )

    def _own_schema(self, columns: np.ndarray) -> Schema:
        return Schema([self._schema.encodings[column] for column in columns])

    def _unpack(self, forest: Forest) -> Any:
        members, names, places = [], vars(self).get("feature_names_in_"), np.zeros(self.n_features_in_, np.int32)
        for number, columns in enumerate(self._columns):
            places[columns] = np.arange(len(columns))
            tree = with_columns(some_trees(forest, number, number + 1), places).nodes
            members.append(
                self._as_member(tree, number, self._own_schema(columns), None if names is None else names[columns])
            )
        return members

    def _repack(self, number: int, member: Any, schema: Schema | None = None) -> Forest:
        if number >= len(self.estimators_features_):
            raise ValueError("estimators_ has more members than estimators_features_.")
        columns = self.estimators_features_[number]
        forest = with_columns(super()._repack(number, member, self._own_schema(columns)), np.asarray(columns))
        self._columns = [*self._columns[:number], columns]
        return forest

    def get_metadata_routing(self) -> MetadataRouter:
        """The members get the metadata of `fit` that they request."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return MetadataRouter(owner=self).add(estimator=self._template(), method_mapping=mapping)

    def _means(self, X: Any, **params: Any) -> np.ndarray:
        self._require_fitted()
        if self._grove is not None:
            if params:
                raise TypeError(f"Trees take no parameters for prediction, got {sorted(params)}.")
            return super()._means(X)
        X, n_classes = self._new_given(X), vars(self).get("n_classes_", 0)
        with thread_limit(self.n_jobs):
            pairs = zip(self._others, self.estimators_features_, strict=False)
            sums: Any = sum(
                _member_values(member, take_columns(X, columns), n_classes, **params) for member, columns in pairs
            )
        return (sums / len(self._others)).reshape(len(sums), self.n_outputs_, -1)


def _others_out_of_bag(
    members: list[Any], columns: list[np.ndarray], examples: Examples, sampler: Sampler, seeds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_classes = sum(map(len, examples.classes))
    sums, counts = np.zeros((sampler.n_rows, n_classes or len(examples.targets))), np.zeros(sampler.n_rows)
    for member, some, seed in zip(members, columns, seeds[:, None], strict=True):
        if len(rows := np.flatnonzero(sampler.counts(seed)[0] == 0)):
            sums[rows] += _member_values(member, take_columns(take_rows(examples.X, rows), some), n_classes)
            counts[rows] += 1
    return sums, counts


class BaggingClassifier(AveragingClassifier, _Bagging):
    """The mean of one estimator's fits on samples of the rows and columns.

    Parameters
    ----------
    estimator : estimator, default=None
        None means a full `DecisionTreeClassifier`. fastml's trees share one ranking of X and copy none of it.
    n_estimators : int, default=10
    max_samples, max_features : int or float, default=None and 1.0
        How many rows and columns each member draws, or what share of them.
    bootstrap, bootstrap_features : bool, default=True and False
        Whether it draws them with replacement.
    oob_score, warm_start, random_state, verbose
        As for `RandomForestClassifier`.
    n_jobs : int, default=None
        For fastml's trees, the most threads; None means all. For other estimators, joblib's workers; None means one.

    Attributes
    ----------
    estimators_, estimators_samples_, estimators_features_, classes_, oob_score_, oob_decision_function_
        As for `RandomForestClassifier`; a member sees only its columns.

    Examples
    --------
    >>> BaggingClassifier(random_state=0).fit([[0], [9]] * 10, ["low", "high"] * 10).predict([[8]])
    array(['high'], dtype='<U4')
    """

    def _default(self) -> Any:
        return DecisionTreeClassifier(max_features=1.0)

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The class with the largest mean share. Here and below, `params` go to the members."""
        return self._winners(self._means(X, **params))

    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        return self._shares(self._means(X, **params))

    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, **params))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Any:
        """The mean of the members' own."""
        X = self._new_given(X)
        if any(len(member.classes_) < self.n_classes_ for member in self._others):
            raise ValueError("A member drew no row of some class, so it has no score for it. Use predict_proba.")
        pairs = zip(self._others, self.estimators_features_, strict=False)
        return sum(member.decision_function(take_columns(X, columns), **params) for member, columns in pairs) / len(
            self._others
        )


class BaggingRegressor(AveragingRegressor, _Bagging):
    """The same for numbers as `BaggingClassifier`, by default of a `DecisionTreeRegressor`.

    Examples
    --------
    >>> BaggingRegressor(random_state=0).fit([[0], [9]] * 20, [10, 90] * 20).predict([[8]])
    array([90.])
    """

    _takes_several_outputs = True

    def _default(self) -> Any:
        return DecisionTreeRegressor(max_features=1.0)

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The mean of the members, which get the `params`."""
        return self._values(self._means(X, **params))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(
            self._default() if self.estimator is None else self.estimator
        ).target_tags.multi_output
        return tags


class RandomSubspaceClassifier(BaggingClassifier):
    """Bagging in which each member has all the rows, and `max_features` of the columns, drawn without replacement.

    Examples
    --------
    >>> RandomSubspaceClassifier(random_state=0).fit([[0, 1], [9, 7]], ["low", "high"]).predict([[8, 8]])
    array(['high'], dtype='<U4')
    """

    max_samples, bootstrap, bootstrap_features, oob_score = None, False, False, False

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_features: float = 0.5,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

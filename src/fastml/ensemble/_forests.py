"""Random forests and extremely randomised trees."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import hstack
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from fastml._inputs.frames import refuse_lazy_frame
from fastml._inputs.targets import with_class_weights
from fastml._kernels.trees.forest import impurity_falls, tree_of
from fastml._runtime.launch import sleeping_threads
from fastml._runtime.threads import thread_limit
from fastml.ensemble._averaging import Averaging, AveragingClassifier, AveragingRegressor
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor
from fastml.tree._binary import class_attributes, in_configured_format
from fastml.tree._shap import shap_model
from fastml.tree._structure import as_shares, path_matrix

_TREE_PARAMETERS = (
    *("criterion", "max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf", "max_features"),
    *("max_leaf_nodes", "min_impurity_decrease", "ccp_alpha", "monotonic_cst"),
)


class _Forest(MultiOutputMixin, Averaging):
    _takes_several_outputs = True
    _tree: ClassVar[type]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. With `bootstrap`, a row's weight is its chance of being drawn."""
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples cannot be set if bootstrap=False.")
        template = self._tree(**{name: getattr(self, name) for name in _TREE_PARAMETERS})
        with thread_limit(self.n_jobs), sleeping_threads():
            examples, class_weight = self._examples(X, y, sample_weight), getattr(self, "class_weight", None)
            by_class = partial(with_class_weights, classes=examples.classes, numbers=examples.targets)
            weigh = None
            if isinstance(class_weight, str) and class_weight == "balanced_subsample":
                class_weight = None if self.bootstrap else "balanced"
                weigh = (lambda counts: by_class("balanced", weights=counts)) if self.bootstrap else None
            examples = examples._replace(weights=by_class(class_weight, weights=examples.weights))
            if not self.bootstrap and examples.weights is not None:
                weigh = lambda _: examples.weights  # noqa: E731
            sampler, (seeds, n_kept) = self._sampler(examples), self._all_seeds()
            forest, fitted = self._grow_trees(template, examples, sampler, seeds, n_kept, weigh), {}
            if self.oob_score:
                fitted = self._out_of_bag(examples, *self._sums_out_of_bag(forest, examples.X, sampler, seeds))
        fitted |= class_attributes(examples.classes) | {"n_outputs_": len(examples.targets)}
        self._finish(X, examples, forest, estimator_=template, _seeds=seeds, _draws=tuple(sampler), **fitted)
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the trees'; zeros if none has a split."""
        return as_shares(sum(map(as_shares, impurity_falls(self._forest(), self.n_features_in_)), np.zeros(1)))

    def apply(self, X: Any) -> np.ndarray:
        """The number of each row's leaf in each tree, as (n_samples, n_estimators)."""
        predictor = self._predictor()
        with thread_limit(self.n_jobs):
            return predictor.leaves(self._new_table(X))

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """The trees' decision paths side by side, and the column at which each tree's start."""
        refuse_lazy_frame(X, "X")
        forest, leaves = self._forest(), self.apply(X)
        paths = [path_matrix(tree_of(forest, number), some.copy()) for number, some in enumerate(leaves.T)]
        return in_configured_format(hstack(paths, format="csr")), forest.starts.copy()

    def to_shap(self) -> dict[str, Any]:
        """What `shap.TreeExplainer` takes. Its values add up to `predict_proba`, or to a regressor's `predict`."""
        return shap_model(self, self._forest(), 1 / self._forest().n_trees)


class RandomForestClassifier(AveragingClassifier, _Forest):
    """The mean of exact trees on bootstrap samples, each of whose nodes draws some of the columns.

    Parameters
    ----------
    n_estimators : int, default=100
    bootstrap : bool, default=True
        Whether each tree draws rows with replacement; otherwise it has all.
    max_samples : int or float, default=None
        How many rows it draws, or what share of them; None means as many as there are.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it; or the metric for that.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", default=None
    warm_start : bool, default=False
        Whether `fit` keeps the trees that there are, and adds to them.
    random_state : int or RandomState, default=None
    n_jobs : int, default=None
        The most threads to use; None means all.
    verbose : int, default=0
        Whether to show a progress bar.

    The other parameters are those of `fastml.tree.DecisionTreeClassifier`.

    Attributes
    ----------
    estimators_, estimators_samples_, classes_, n_classes_, n_outputs_, feature_importances_
        As in scikit-learn.
    oob_score_, oob_decision_function_
        A row that was never out of bag is left out of the first, and NaN in the second.

    Examples
    --------
    >>> X = [["oak", 3.5], ["ash", 4.0], ["elm", None], ["oak", 9.0]] * 5
    >>> RandomForestClassifier(random_state=0).fit(X, ["keep", "fell", "fell", "keep"] * 5).predict([["oak", 8.0]])
    array(['keep'], dtype='<U4')
    """

    _tree: ClassVar[type] = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RandomForestRegressor(AveragingRegressor, _Forest):
    """The same for numbers as `RandomForestClassifier`, with `oob_prediction_` and the criteria of a regression tree.

    Examples
    --------
    >>> RandomForestRegressor(random_state=0).fit([[0], [9]] * 20, [10, 90] * 20).predict([[2]])
    array([10.])
    """

    _tree: ClassVar[type] = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
    ) -> None:
        self._keep(locals())


class ExtraTreesClassifier(RandomForestClassifier):
    """A `RandomForestClassifier` whose nodes try one random split of each column, by default on all the rows."""

    _tree = ExtraTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
    ) -> None:
        self._keep(locals())


class ExtraTreesRegressor(RandomForestRegressor):
    """A `RandomForestRegressor` whose nodes try one random split of each column, by default on all the rows."""

    _tree = ExtraTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
    ) -> None:
        self._keep(locals())

"""The CART classifiers and regressors."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from fastml._estimator import Classifier
from fastml._inputs.examples import Examples
from fastml._inputs.parameters import check_choice
from fastml._inputs.targets import check_counts, stack_labels
from fastml._kernels.trees.routing import VALUES, WINNERS
from fastml.tree._base import LogProbabilities
from fastml.tree._binary import BinaryTreeModel


class DecisionTreeClassifier(Classifier, LogProbabilities, BinaryTreeModel):
    """An exact CART classifier, for a table of numbers, categories, dates and missing values.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    splitter : {"best", "random"}, default="best"
        "random" tries one random split of each column.
    max_depth : int, default=None
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        The least rows in a node that is split, and in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    max_features : int, float, "sqrt" or "log2", default=None
        How many columns each node draws. Of equal splits, the first drawn wins; None means all, in order.
    random_state : int or RandomState, default=None
        For `max_features` and random splits alone.
    max_leaf_nodes : int, default=None
        If given, the splits of highest gain are made first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, for which a node is split.
    class_weight : dict, list of dicts or "balanced", default=None
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning; 0 means no pruning.
    monotonic_cst : array of -1, 0 and 1, default=None
        The direction in which each column may move the share of the second class.
    n_jobs : int, default=None
        The most threads to use; None means all.

    Attributes
    ----------
    tree_ : Tree
    categories_ : list
        For each column, None or its categories.
    classes_, n_classes_, n_outputs_, max_features_, feature_importances_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> X = [["oak", 3.5], ["ash", 4.0], ["elm", None], ["oak", 9.0]]
    >>> DecisionTreeClassifier().fit(X, ["keep", "fell", "fell", "keep"]).predict([["elm", 2.0]])
    array(['fell'], dtype='<U4')
    """

    _classifies = True

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _criterion(self, examples: Examples) -> str:
        name = check_choice("criterion", self.criterion, ("gini", "entropy", "log_loss"))
        return "gini" if name == "gini" else "entropy"

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The heaviest class in each row's leaf; the first in `classes_` in a tie."""
        winners = self._route(X, WINNERS)
        if self.n_outputs_ == 1:
            return self.classes_.take(winners.ravel())
        return stack_labels([labels.take(numbers) for labels, numbers in zip(self.classes_, winners.T, strict=True)])

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The classes' shares in each row's leaf, as (n_samples, n_classes); a list of those for several outputs."""
        shares = self._route(X, VALUES)
        return shares[:, 0] if self.n_outputs_ == 1 else [shares[:, k, :n] for k, n in enumerate(self.n_classes_)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class DecisionTreeRegressor(RegressorMixin, BinaryTreeModel):
    """An exact CART regressor, for a table of numbers, categories, dates and missing values.

    `criterion` is "squared_error" (or "friedman_mse"), "poisson" or "absolute_error", whose leaves predict a median.
    The other parameters and the attributes are those of `DecisionTreeClassifier`, less the classes.

    Examples
    --------
    >>> DecisionTreeRegressor(max_depth=1).fit([[0], [1], [9]], [10, 20, 90]).predict([[4]])
    array([15.])
    """

    _classifies = False

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _criterion(self, examples: Examples) -> str:
        name = check_choice("criterion", self.criterion, ("squared_error", "friedman_mse", "poisson", "absolute_error"))
        if name == "poisson":
            check_counts(examples.targets)
        return "squared_error" if name == "friedman_mse" else name

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The value of each row's leaf."""
        values = self._route(X, VALUES)
        return values.ravel() if self.n_outputs_ == 1 else values[:, :, 0]


class ExtraTreeClassifier(DecisionTreeClassifier):
    """A `DecisionTreeClassifier` with the defaults of an extremely randomised tree."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())


class ExtraTreeRegressor(DecisionTreeRegressor):
    """A `DecisionTreeRegressor` with the defaults of an extremely randomised tree."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        random_state: Any = None,
        min_impurity_decrease: float = 0.0,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

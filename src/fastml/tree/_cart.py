"""The CART classifier and regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from fastml._inputs.parameters import check_choice
from fastml._inputs.tables import learn_table
from fastml._inputs.targets import as_labels, as_targets, as_weights, stack_labels, with_class_weights
from fastml._kernels.trees.cart import classification, regression
from fastml._kernels.trees.routing import VALUES, WINNERS
from fastml._runtime.threads import thread_limit
from fastml.tree._base import LogProbabilities
from fastml.tree._binary import BinaryTreeModel


class DecisionTreeClassifier(ClassifierMixin, LogProbabilities, BinaryTreeModel):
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
        How many columns each node draws; None means all.
    random_state : int or RandomState, default=None
        For `max_features` and random splits alone: of equal splits, the lowest column and threshold wins.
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
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. A weight of k counts as k copies of the row. The input is always checked."""
        name = (
            "gini"
            if check_choice("criterion", self.criterion, ("gini", "entropy", "log_loss")) == "gini"
            else "entropy"
        )
        with thread_limit(self.n_jobs):
            table, schema = learn_table(X)
            classes, labels, _ = as_labels(y, len(table))
            weights = with_class_weights(self.class_weight, classes, labels, as_weights(sample_weight, len(table)))
            sizes, several = [len(each) for each in classes], len(classes) > 1
            objective = classification(name, labels, max(sizes), weights)
            del labels
            fitted = {
                "classes_": classes if several else classes[0],
                "n_classes_": np.array(sizes) if several else sizes[0],
            }
            self._grow(X, table, schema, objective, weights, sizes, **fitted)
        return self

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
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. A weight of k counts as k copies of the row. The input is always checked."""
        name = check_choice("criterion", self.criterion, ("squared_error", "friedman_mse", "poisson", "absolute_error"))
        with thread_limit(self.n_jobs):
            table, schema = learn_table(X)
            targets = np.ascontiguousarray(as_targets(y, len(table)).reshape(len(table), -1).T, np.float64)
            weights = as_weights(sample_weight, len(table))
            if weights is not None:  # a row without weight must not set the scale
                targets[:, weights == 0] = 0
            if name == "poisson" and targets.min() < 0:
                raise ValueError("Some value(s) of y are negative, which is not allowed for Poisson regression.")
            if name == "poisson" and not targets.any():
                raise ValueError("Sum of y is not positive, which is necessary for Poisson regression.")
            self._grow(X, table, schema, regression(name, targets, weights), weights, [1] * len(targets))
        return self

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The value of each row's leaf."""
        values = self._route(X, VALUES)
        return values.ravel() if self.n_outputs_ == 1 else values[:, :, 0]

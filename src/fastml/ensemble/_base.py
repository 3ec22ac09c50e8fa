"""What all ensembles share: their trees in one forest, its predictor, and `estimators_`."""

from collections.abc import Iterable
from copy import copy
from typing import Any, ClassVar

import numpy as np

import fastml.tree
from fastml._estimator import feature_names, warn_of_column
from fastml._inputs.examples import Examples, read_examples, read_targets
from fastml._inputs.parameters import check_count, check_flag
from fastml._inputs.tables import Schema
from fastml._inputs.targets import require_one_output
from fastml._kernels.trees.binary import BinaryTree
from fastml._kernels.trees.forest import Forest, as_forest, merge, tree_of
from fastml._kernels.trees.predictor import Predictor
from fastml._runtime.progress import steps
from fastml.tree._base import TableModel
from fastml.tree._binary import BinaryTreeModel
from fastml.tree._structure import restored, restored_nodes, stored_nodes


class Grove:
    """The trees, and what is made from them on first use."""

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self.predictor: Predictor | None = None
        self.shown: Any = None  # as `estimators_`, which the user may edit
        self.packed: list[Any] | None = None  # the versions of the members that the forest holds
        self.weighed = b""  # the members' weights that the predictor has

    def to_state(self) -> dict[str, Any]:
        return {**stored_nodes(self.forest.nodes), "starts": self.forest.starts}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Grove":
        return cls(Forest(restored_nodes(state), restored(state["starts"])))


class Ensemble(TableModel):
    verbose: int
    _classifies: ClassVar[bool]
    _takes_several_outputs: ClassVar[bool] = False
    _stored: ClassVar[dict[str, Any]] = {**TableModel._stored, "_grove": Grove}
    _grove: Grove
    estimator_weights_: np.ndarray

    def _rounds(self, first: int, stop: int) -> Iterable[int]:
        shown = check_count("verbose", int(self.verbose) if isinstance(self.verbose, bool) else self.verbose, 0)
        return (first + step for step in steps(stop - first, type(self).__name__ if shown else None))

    def _goes_on(self) -> bool:
        """Whether this fit adds to the last."""
        return check_flag("warm_start", getattr(self, "warm_start", False)) and "n_features_in_" in vars(self)

    def _class_lists(self) -> list[np.ndarray]:
        classes = vars(self).get("classes_", [])
        return classes if isinstance(classes, list) else [classes]

    def _check_targets(self, examples: Examples) -> None:
        if examples.is_column:
            warn_of_column()
        if not self._takes_several_outputs:
            require_one_output(len(examples.targets))
        if self._goes_on() and (
            len(examples.targets) != vars(self).get("n_outputs_", 1)
            or not all(map(np.array_equal, examples.classes, self._class_lists()))
        ):
            raise ValueError("With warm_start, y must have the outputs and classes of the first fit.")

    def _examples(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        if isinstance(X, Examples):  # a share of a Dask collection, with the classes and categories of the whole
            return X
        if self._goes_on():
            table = self._new_table(X)
            examples = Examples(table, self._schema, *read_targets(y, sample_weight, table.shape[0], self._classifies))
        else:
            examples = read_examples(X, y, sample_weight, self._classifies)
        self._check_targets(examples)
        return examples

    def _finish(self, source: Any, examples: Examples, forest: Forest | None, **attributes: Any) -> None:
        """Replace all the fitted attributes."""
        names = feature_names(source)
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self._set_fitted(examples.X, names, _schema=examples.schema, _grove=forest and Grove(forest), **attributes)

    def _forest(self) -> Forest:
        self._require_fitted()
        return self._grove.forest

    def _votes(self, forest: Forest) -> tuple[np.ndarray | None, ...]:
        """The predictor's values, scales and outlets."""
        return ()

    def _predictor(self) -> Predictor:
        forest, grove = self._forest(), self._grove
        weights = np.asarray(self.estimator_weights_).tobytes() if "estimator_weights_" in vars(self) else b""
        if grove.predictor is None or weights != grove.weighed:
            grove.predictor, grove.weighed = Predictor(forest, self.n_features_in_, *self._votes(forest)), weights
        return grove.predictor


class OpenEnsemble(Ensemble):
    """Its members are estimators: fastml's trees, which the grove holds, or else `_others`."""

    estimator_: Any
    _others: list[Any]
    _seeds: np.ndarray

    def _member_classes(self) -> list[np.ndarray]:
        return [np.arange(len(each)) for each in self._class_lists()]

    def _as_member(self, tree: BinaryTree, number: int, schema: Schema, names: np.ndarray | None) -> Any:
        member = copy(self.estimator_)
        member.random_state = int(self._seeds[number % len(self._seeds)])
        if names is not None and not schema.is_plain:  # as in scikit-learn, members of numbers take arrays
            member.feature_names_in_ = names
        return member._adopt(tree, schema, self._member_classes())

    def _unpack(self, forest: Forest) -> Any:
        names = vars(self).get("feature_names_in_")
        return [
            self._as_member(tree_of(forest, number), number, self._schema, names) for number in range(forest.n_trees)
        ]

    def _repack(self, number: int, member: Any, schema: Schema | None = None) -> Forest:
        if not isinstance(member, BinaryTreeModel) or not member._schema.reads_as(schema or self._schema):
            raise ValueError(f"estimators_[{number}] must be a fastml tree fitted on the same columns and categories.")
        if member.tree_.nodes.values.shape[1:] != self._grove.forest.nodes.values.shape[1:]:
            raise ValueError(f"estimators_[{number}] must have the outputs and classes of the other members.")
        return as_forest(member.tree_.nodes)

    @property
    def estimators_(self) -> Any:
        """The fitted members. Removing, adding or changing some changes the ensemble."""
        self._require_fitted()
        if (grove := self._grove) is None:
            return self._others
        if grove.shown is None:
            grove.shown = self._unpack(grove.forest)
            grove.packed = _versions(_flat(grove.shown))
        return grove.shown

    @estimators_.setter
    def estimators_(self, members: Any) -> None:
        self._require_fitted()
        if self._grove is None:
            self._others = members
        else:
            self._grove.shown = members

    def _forest(self) -> Forest:
        self._require_fitted()
        grove = self._grove
        if grove.shown is not None and _versions(members := _flat(grove.shown)) != grove.packed:
            if not members:
                raise ValueError("estimators_ is empty.")
            grove.forest = merge([self._repack(number, member) for number, member in enumerate(members)])
            grove.packed, grove.predictor = _versions(members), None
            self._seeds = np.array([each.random_state if isinstance(each.random_state, int) else 0 for each in members])
        return grove.forest

    def _weights(self) -> np.ndarray:
        """Of the members that there are."""
        self._require_fitted()
        n = len(self._others) if self._grove is None else self._forest().n_trees
        if len(self.estimator_weights_) < n:
            raise ValueError(
                f"estimators_ has {n} members, but estimator_weights_ only {len(self.estimator_weights_)}."
            )
        return np.array(self.estimator_weights_[:n], np.float64)

    def __getstate__(self) -> dict[str, Any]:
        if not vars(self).get("_grove"):
            return super().__getstate__()
        self._forest()
        return super().__getstate__() | {"estimator_": (type(self.estimator_).__name__, self.estimator_.get_params())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get("_grove"):
            self.estimator_ = getattr(fastml.tree, state["estimator_"][0])(**state["estimator_"][1])

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __bool__(self) -> bool:
        return True


def _flat(members: Any) -> list[Any]:
    return members.ravel().tolist() if isinstance(members, np.ndarray) else list(members)


def _versions(members: list[Any]) -> list[Any]:
    """What differs once a member has been replaced or fitted again, or may have been edited."""
    return [(tree := getattr(member, "tree_", None), getattr(tree, "n_loans", None)) for member in members]

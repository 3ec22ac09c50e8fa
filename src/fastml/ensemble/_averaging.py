"""What forests and bagging share: samples of the rows, the mean of the members, and its out-of-bag score."""

import math
import warnings
from collections.abc import Callable, Iterator
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from fastml._estimator import Classifier
from fastml._inputs.examples import Examples
from fastml._inputs.parameters import as_seed, check_count, check_flag, check_size
from fastml._inputs.targets import stack_labels
from fastml._kernels.ensembles.bagging import grow_bag
from fastml._kernels.ensembles.sampling import Sampler, member_seeds
from fastml._kernels.trees.cart import NO_LIMIT, rank_for
from fastml._kernels.trees.forest import Forest, merge
from fastml._kernels.trees.predictor import Predictor
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_limit
from fastml.ensemble._base import OpenEnsemble
from fastml.tree._base import LogProbabilities

MASKED_CELLS = 2**22  # trees times rows, at a time


class Averaging(OpenEnsemble):
    n_estimators: int
    max_samples: float | None
    bootstrap: bool
    oob_score: Any
    random_state: Any
    _draws: tuple[Any, ...]  # the fields of the sampler

    def _sampler(self, examples: Examples) -> Sampler:
        """A share of the rows is one of their weight, if that is more and they are drawn with replacement."""
        replaces, weights, n = check_flag("bootstrap", self.bootstrap), examples.weights, examples.n_weighted
        if (callable(self.oob_score) or check_flag("oob_score", self.oob_score)) and not replaces:
            raise ValueError("Out of bag estimation (oob_score) is only available if bootstrap=True.")
        if self.max_samples is None or isinstance(self.max_samples, Integral):
            n_draws = n if self.max_samples is None else check_count("max_samples", self.max_samples)
        elif not 0 < check_size("max_samples", self.max_samples) < math.inf:
            raise ValueError(f"max_samples must be above 0, got {self.max_samples!r}.")
        else:
            n_draws = max(1, int(self.max_samples * (max(n, weights.sum()) if replaces and weights is not None else n)))
        if n_draws > (most := NO_LIMIT if replaces else n):
            raise ValueError(
                f"max_samples asks for {n_draws:,} rows, but with bootstrap={replaces} the most is {most:,}."
            )
        return Sampler(examples.X.shape[0], n_draws, replaces, None if weights is None else weights.copy())

    def _all_seeds(self) -> tuple[np.ndarray, int]:
        """Those of the members that are kept and then of the new ones, and how many are kept."""
        n, n_kept = check_count("n_estimators", self.n_estimators), 0
        if self._goes_on():
            n_kept = len(self._others) if self._grove is None else self._forest().n_trees
            if n < n_kept:
                raise ValueError(f"n_estimators={n} must be at least the {n_kept} members of the warm start.")
            if n == n_kept:
                warnings.warn(
                    "Warm-start fitting without increasing n_estimators does not fit new members.", stacklevel=4
                )
        seeds = member_seeds(as_seed(self.random_state), n_kept, n)
        return np.append(self._seeds[:n_kept], seeds) if n_kept else seeds, n_kept

    def _grow_trees(
        self,
        template: Any,
        examples: Examples,
        sampler: Sampler,
        seeds: np.ndarray,
        n_kept: int,
        weigh: Callable[[np.ndarray], np.ndarray | None] | None,
        columns: list[np.ndarray] | None = None,
    ) -> Forest:
        """The kept trees and the new. `columns` has those of each new one."""
        recipe = template._recipe(examples, len(columns[0]) if columns else None)
        for name, count in (
            ("min_samples_split", recipe.least_split_rows),
            ("min_samples_leaf", recipe.least_leaf_rows),
        ):
            if not isinstance(getattr(template, name), Integral):  # a share of all rows, not of a member's
                setattr(template, name, count)
        table = rank_for(recipe, examples.X, examples.schema.is_category, examples.targets)
        batches = grow_bag(table, recipe, examples.targets, sampler, seeds[n_kept:], weigh, columns)
        kept = [self._forest()] if n_kept else []
        return merge(chain(kept, self._with_progress(batches, n_kept, len(seeds))), len(seeds))

    def _with_progress(self, batches: Iterator[Forest], first: int, stop: int) -> Iterator[Forest]:
        for number in self._rounds(first, stop):
            if number == first:
                yield (batch := next(batches))
                first += batch.n_trees

    def _sums_out_of_bag(
        self, forest: Forest, X: Any, sampler: Sampler, seeds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        predictor, step = Predictor(forest, X.shape[1]), max(1, MASKED_CELLS // X.shape[0])
        sums, counts = np.zeros((X.shape[0], forest.nodes.values[0].size)), np.zeros(X.shape[0])
        for first in range(0, len(seeds), step):
            outside = sampler.counts(seeds[first : first + step]) == 0
            predictor.add(X, sums, (first, first + len(outside)), outside.view(np.int8))
            counts += outside.sum(axis=0, dtype=np.int32)
        return sums, counts

    def _out_of_bag(self, examples: Examples, sums: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
        """The fitted attributes, from each row's sum over the members that did not draw it, and their number."""
        if not counts.all():
            message = f"{np.count_nonzero(counts == 0):,} rows were never out of bag, so oob_score_ leaves them out."
            warnings.warn(f"{message} Use more estimators.", stacklevel=4)
        means = (sums / np.where(counts > 0, counts, np.nan)[:, None]).reshape(len(sums), len(examples.targets), -1)
        scored = counts > 0 if examples.weights is None else (counts > 0) & (examples.weights > 0)
        y, found = examples.targets.T[scored], means[scored].argmax(axis=2) if self._classifies else means[scored, :, 0]
        if len(y) < 2 - self._classifies:
            score = math.nan
        elif callable(self.oob_score):
            score = self.oob_score(*(each[:, 0] if each.shape[1] == 1 else each for each in (y, found)))
        else:
            score = float((y == found).all(axis=1).mean() if self._classifies else r2_score(y, found))
        values = means.transpose(0, 2, 1) if self._classifies else means[:, :, 0]
        name = "oob_decision_function_" if self._classifies else "oob_prediction_"
        return {"oob_score_": score, name: values[..., 0] if len(examples.targets) == 1 else values}

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, rising."""
        self._require_fitted()
        if self._grove is not None:
            self._forest()
        if not self._draws:
            raise AttributeError("A fit on a Dask collection keeps no estimators_samples_.")
        return list(map(Sampler(*self._draws).rows, self._seeds.tolist()))

    def _means(self, X: Any) -> np.ndarray:
        """(n_rows, n_outputs, n_classes or 1)."""
        forest = self._forest()
        with thread_limit(self.n_jobs):
            table, shape = self._new_table(X), forest.nodes.values.shape[1:]
            require_memory(table.shape[0] * forest.nodes.values.strides[0], "The predictions", "Pass X in parts.")
            sums = self._predictor().add(table, np.zeros((table.shape[0], shape[0] * shape[1])))
        sums /= forest.n_trees
        return sums.reshape(-1, *shape)


class AveragingClassifier(Classifier, LogProbabilities):
    _classifies = True
    _means: Any

    def _shares(self, means: np.ndarray) -> Any:
        return means[:, 0] if means.shape[1] == 1 else [means[:, k, :n] for k, n in enumerate(self.n_classes_)]

    def _winners(self, means: np.ndarray) -> np.ndarray:
        winners = means.argmax(axis=2)
        if winners.shape[1] == 1:
            return self.classes_.take(winners.ravel())
        return stack_labels([labels.take(numbers) for labels, numbers in zip(self.classes_, winners.T, strict=True)])

    def predict_proba(self, X: Any) -> Any:
        """The members' mean shares of the classes, as (n_samples, n_classes); a list of those for several outputs."""
        return self._shares(self._means(X))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the largest mean share; the first in `classes_` in a tie."""
        return self._winners(self._means(X))


class AveragingRegressor(RegressorMixin):
    _classifies = False
    _means: Any

    def _values(self, means: np.ndarray) -> np.ndarray:
        return means.ravel() if means.shape[1] == 1 else means[:, :, 0]

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the members."""
        return self._values(self._means(X))

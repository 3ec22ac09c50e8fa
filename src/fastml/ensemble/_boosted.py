"""What exact and binned gradient boosting share: the sum of their trees, and what it means."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from fastml._estimator import Classifier
from fastml._inputs.examples import Examples
from fastml._inputs.parameters import check_count, check_share
from fastml._kernels.ensembles.losses import NAMES, Loss, from_scores
from fastml._kernels.ensembles.sampling import held_out
from fastml._kernels.trees.forest import Forest, merge
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_limit
from fastml.ensemble._base import Ensemble
from fastml.tree._shap import shap_model

_OBJECTIVES = {"log_loss": "binary_crossentropy", "squared_error": "squared_error", "absolute_error": "absolute_error"}


def check_validation_fraction(fraction: Any) -> None:
    if isinstance(fraction, Integral):
        check_count("validation_fraction", fraction)
    else:
        check_share("validation_fraction", fraction, closed="neither")


def split_rows(examples: Examples, fraction: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on, and those to validate on: a share or a number of them."""
    n = examples.X.shape[0]
    n_held = int(fraction) if isinstance(fraction, Integral) else math.ceil(fraction * n)
    held = held_out(seed, n, min(n_held, n), examples.targets[0] if examples.classes else None)
    if n_held >= n or not held.any():
        raise ValueError(f"validation_fraction={fraction} cannot be taken from {n} sample(s). Turn early stopping off.")
    return np.flatnonzero(~held), np.flatnonzero(held)


class Booster(Ensemble):
    """Its scores are a start plus each tree's value times the rate of its round."""

    n_trees_per_iteration_: int
    _loss_name: str
    _start: np.ndarray  # (1, n_scores)
    _rates: np.ndarray
    _seed: int

    def _rounds_done(self, name: str, wanted: int) -> int:
        """Those that a warm start keeps."""
        done = self._forest().n_trees // self.n_trees_per_iteration_ if self._goes_on() else 0
        if wanted < done:
            raise ValueError(f"{name}={wanted} must be at least the {done} rounds of the warm start.")
        return done

    def _extended(self, n_done: int, new: Forest | None, n_scores: int, rate: float) -> tuple[Forest, dict[str, Any]]:
        """The kept trees and then the new, and the attributes that go with them."""
        forests = ([self._forest()] if n_done else []) + ([new] if new else [])
        rates = np.append(self._rates[:n_done] if n_done else [], np.full(new.n_trees // n_scores if new else 0, rate))
        return forests[0] if len(forests) == 1 else merge(forests), {
            "_rates": rates,
            "n_trees_per_iteration_": n_scores,
        }

    def _votes(self, forest: Forest) -> tuple[np.ndarray | None, ...]:
        n_scores = self.n_trees_per_iteration_
        return None, np.resize(self._rates.repeat(n_scores), forest.n_trees), np.arange(forest.n_trees) % n_scores

    def _first_scores(self, source: Any, n_rows: int) -> np.ndarray:
        require_memory(n_rows * self._start.nbytes, "The predictions", "Pass X in parts.")
        return self._start.repeat(n_rows, axis=0)

    def _scores(self, X: Any) -> np.ndarray:
        predictor = self._predictor()
        if self.n_jobs is None:  # entering a limit is a tenth of the time of one row
            return predictor.add(table := self._new_table(X), self._first_scores(X, table.shape[0]))
        with thread_limit(self.n_jobs):
            return predictor.add(table := self._new_table(X), self._first_scores(X, table.shape[0]))

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        predictor, step = self._predictor(), self.n_trees_per_iteration_
        with thread_limit(self.n_jobs):
            scores = self._first_scores(X, (table := self._new_table(X)).shape[0])
        for first in range(0, predictor.n_trees, step):
            with thread_limit(self.n_jobs):
                predictor.add(table, scores, (first, min(first + step, predictor.n_trees)))
            yield scores.copy()

    def _predictions(self, scores: np.ndarray) -> np.ndarray:
        return from_scores(Loss(NAMES.index(self._loss_name)), scores)

    def to_shap(self) -> dict[str, Any]:
        """What `shap.TreeExplainer` takes. Its values add up to `decision_function`, or `predict` before its link."""
        forest = self._forest()
        return shap_model(self, forest, self._votes(forest)[1], self._start[0], _OBJECTIVES.get(self._loss_name))


class BoostedClassifier(Classifier):
    _classifies = True
    _scores: Any
    _staged_scores: Any
    _predictions: Any

    def _winners(self, scores: np.ndarray) -> np.ndarray:
        return self.classes_.take(scores.ravel() > 0 if scores.shape[1] == 1 else scores.argmax(axis=1))

    def _shares(self, scores: np.ndarray) -> np.ndarray:
        return self._predictions(scores) if len(self.classes_) > 1 else np.ones_like(scores)

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores, as (n_samples, n_classes); for two classes, the second's as (n_samples,)."""
        scores = self._scores(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score; the first in `classes_` in a tie."""
        return self._winners(self._scores(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._shares(self._scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return (self._winners(scores) for scores in self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        return (self._shares(scores) for scores in self._staged_scores(X))


class BoostedRegressor(RegressorMixin):
    _classifies = False
    _scores: Any
    _staged_scores: Any
    _predictions: Any

    def predict(self, X: Any) -> np.ndarray:
        return self._predictions(self._scores(X)).ravel()

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return (self._predictions(scores).ravel() for scores in self._staged_scores(X))

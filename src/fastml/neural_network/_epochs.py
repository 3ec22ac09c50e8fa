"""The epochs of the stochastic solvers: the learning rate, the validation score, and when to stop."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastml._inputs.parameters import check_count, check_flag, check_rate, check_size
from fastml._kernels.network.passes import ADAM, Rule
from fastml._kernels.network.training import Trainer
from fastml._kernels.primitives.activations import ACTIVATIONS
from fastml.neural_network._forward import forward

LEAST_RATE = 1e-6


class Epochs:
    """`earlier` is the fitted state to go on from, if any. Only `partial_fit` keeps the optimiser's too."""

    STATE = ("loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_", "_optimiser", "_n_stalled")

    def __init__(self, model: Any, trainer: Trainer, rule: Rule, earlier: dict[str, Any], is_partial: bool) -> None:
        self._model, self._trainer, self._rule = model, trainer, rule
        self._losses, self._scores = (list(earlier.get(name) or ()) for name in ("loss_curve_", "validation_scores_"))
        self._n_seen, self._n_stalled, self._n_epochs = earlier.get("t_", 0), earlier.get("_n_stalled", 0), 0
        self._rate = check_rate("learning_rate_init", model.learning_rate_init)
        self.best_layers: list[np.ndarray] = []
        if is_partial and (kept := earlier.get("_optimiser")) and kept["solver"] == model.solver:
            trainer.n_updates, self._rate = kept["n_updates"], kept["rate"]
            for own, given in zip(trainer.velocities + trainer.squares, kept["moments"], strict=False):
                own[:] = given

    def _copy_layers(self) -> list[np.ndarray]:
        return [each.copy() for each in self._trainer.layers]

    def _improves(self, check: Any, tol: float) -> bool:
        if check is None:
            return self._losses[-1] <= min(self._losses[:-1], default=math.inf) - tol
        (rows, targets, weights), layers, rule = check, self._trainer.layers, self._rule
        outputs = forward(rows, [each[:-1] for each in layers], [each[-1] for each in layers], rule.hidden, rule.output)
        if not np.isfinite(outputs).all():
            self._losses[-1] = math.nan
            return False
        score, best = (
            self._model._validation_score(outputs, targets, weights, ACTIVATIONS[rule.output]),
            max(self._scores, default=-math.inf),
        )
        self._scores.append(score)
        if score > best:
            self.best_layers = self._copy_layers()
        return score >= best + tol

    def run(self, order: np.ndarray, random: np.random.RandomState, check: Any, epochs: Iterable[int]) -> bool:
        """`check` is None, or the rows, targets and weights for validation. Return whether it stopped by itself."""
        model, tol, shuffles = (
            self._model,
            check_size("tol", self._model.tol),
            check_flag("shuffle", self._model.shuffle),
        )
        patience = (
            model.n_iter_no_change
            if model.n_iter_no_change == math.inf
            else check_count("n_iter_no_change", model.n_iter_no_change)
        )
        schedule, power = (
            "constant" if self._rule.optimiser == ADAM else model.learning_rate,
            check_size("power_t", model.power_t),
        )
        self._validates = check is not None
        self.best_layers = self._copy_layers() if self._validates else []
        for _ in epochs:
            if shuffles:
                random.shuffle(order)
            self._losses.append(self._trainer.epoch(order, self._rate))
            self._n_epochs, self._n_seen = self._n_epochs + 1, self._n_seen + len(order)
            self._n_stalled = 0 if self._improves(check, tol) else self._n_stalled + 1
            if schedule == "invscaling":
                self._rate = model.learning_rate_init / (self._n_seen + 1) ** power
            if not math.isfinite(self._losses[-1]):
                return True
            if self._n_stalled > patience:
                if schedule != "adaptive" or self._rate <= LEAST_RATE:
                    return True
                self._rate, self._n_stalled = self._rate / 5, 0
        return False

    def attributes(self) -> dict[str, Any]:
        trainer = self._trainer
        moments = [each.copy() for each in trainer.velocities + trainer.squares * (self._rule.optimiser == ADAM)]
        return {
            "n_iter_": self._n_epochs,
            "t_": self._n_seen,
            "loss_": self._losses[-1],
            "loss_curve_": self._losses,
            "best_loss_": None if self._validates else min(self._losses),
            "validation_scores_": self._scores if self._validates else None,
            "best_validation_score_": max(self._scores, default=None) if self._validates else None,
            "_n_stalled": self._n_stalled,
            "_optimiser": {
                "solver": self._model.solver,
                "n_updates": trainer.n_updates,
                "rate": self._rate,
                "moments": moments,
            },
        }

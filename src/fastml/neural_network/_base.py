"""What both perceptrons share: the parameters, the first weights, and the choice of solver."""

import math
import warnings
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastml._estimator import Estimator, feature_names
from fastml._inputs.arrays import FLOAT32, FLOAT64, kernel_ready
from fastml._inputs.parameters import (
    as_random,
    check_choice,
    check_count,
    check_flag,
    check_rate,
    check_share,
    check_size,
)
from fastml._inputs.targets import as_weights
from fastml._kernels.network.passes import ADAM, GRADIENT, MOMENTUM, NESTEROV, Rule
from fastml._kernels.network.training import Trainer, minimise_in_batch
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.activations import ACTIVATIONS
from fastml._runtime.memory import require_memory
from fastml._runtime.progress import steps
from fastml.neural_network._epochs import Epochs
from fastml.neural_network._forward import forward

DIVERGED = (
    "The solver produced non-finite weights. Scale X and y, with StandardScaler, say, or lower learning_rate_init."
)


class Targets(NamedTuple):
    values: np.ndarray  # (n_rows, n_outputs), or for softmax one column of class numbers
    n_outputs: int
    activation: str
    attributes: dict[str, Any]


class Perceptron(Estimator):
    hidden_layer_sizes: Any
    activation: str
    solver: str
    alpha: float
    batch_size: int | str
    learning_rate: str
    learning_rate_init: float
    power_t: float
    max_iter: int
    shuffle: bool
    random_state: Any
    tol: float
    verbose: bool
    warm_start: bool
    momentum: float
    nesterovs_momentum: bool
    early_stopping: bool
    validation_fraction: float
    beta_1: float
    beta_2: float
    epsilon: float
    n_iter_no_change: int
    max_fun: int
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    out_activation_: str

    def _validation_score(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, activation: str
    ) -> float:
        raise NotImplementedError

    def _is_stochastic(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit is only available for stochastic optimizers, and lbfgs is not one.")
        return True

    def _rule(self, output: str) -> Rule:
        solver = check_choice("solver", self.solver, ("adam", "sgd", "lbfgs"))
        check_choice("learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive"))
        decays = [check_share(name, getattr(self, name), 1 - 2**-53, "both") for name in ("beta_1", "beta_2")]
        check_share("validation_fraction", self.validation_fraction, 1 - 2**-53, "both")
        momentum = check_share("momentum", self.momentum, closed="both")
        plain = NESTEROV if check_flag("nesterovs_momentum", self.nesterovs_momentum) else MOMENTUM
        return Rule(
            ACTIVATIONS.index(check_choice("activation", self.activation, ACTIVATIONS[:4])),
            ACTIVATIONS.index(output),
            {"adam": ADAM, "sgd": plain, "lbfgs": GRADIENT}[solver],
            check_rate("alpha", self.alpha, True),
            decays[0] if solver == "adam" else momentum,
            decays[1],
            check_rate("epsilon", self.epsilon),
        )

    def _first_layers(self, units: list[int], random: np.random.RandomState, goes_on: bool) -> list[np.ndarray]:
        """Each layer's weights, with the intercepts as a last row. New ones are drawn as scikit-learn does."""
        shapes = list(pairwise(units))
        if goes_on:
            found = [np.shape(each) for each in self.coefs_], [np.shape(each) for each in self.intercepts_]
            if found != (shapes, [shape[1:] for shape in shapes]):
                raise ValueError(
                    f"To go on, X, y and hidden_layer_sizes must fit coefs_, {found[0]}; they need {shapes}."
                )
            return [np.vstack(both) for both in zip(self.coefs_, self.intercepts_, strict=True)]
        require_memory(40 * sum(map(math.prod, shapes)), "This network", "Use narrower layers.")
        bounds = [math.sqrt((2 if self.activation == "logistic" else 6) / sum(shape)) for shape in shapes]
        return [random.uniform(-bound, bound, (n + 1, m)) for bound, (n, m) in zip(bounds, shapes, strict=True)]

    def _train(self, X: Any, rows: Rows, targets: Targets, sample_weight: Any, goes_on: bool, is_partial: bool) -> None:
        rule, weights, n = self._rule(targets.activation), as_weights(sample_weight, rows.shape[0]), rows.shape[0]
        hidden = self.hidden_layer_sizes if np.iterable(self.hidden_layer_sizes) else [self.hidden_layer_sizes]
        units = [rows.shape[1], *(check_count("hidden_layer_sizes", size) for size in hidden), targets.n_outputs]
        random, names = (
            as_random(self.random_state),
            vars(self).get("feature_names_in_") if goes_on else feature_names(X),
        )
        dtype = (
            FLOAT32
            if rows.dtype == FLOAT32 and not (goes_on and np.asarray(self.coefs_[0]).dtype != FLOAT32)
            else FLOAT64
        )
        layers = [each.astype(dtype, copy=False) for each in self._first_layers(units, random, goes_on)]
        max_iter, label = check_count("max_iter", self.max_iter), type(self).__name__ if self.verbose else None
        order, held = np.arange(n), None
        if rule.optimiser == GRADIENT:
            size = n
        else:
            if check_flag("early_stopping", self.early_stopping):
                order, held = self._split(targets, random, is_partial)
            size = 200 if self.batch_size == "auto" else check_count("batch_size", self.batch_size)
            if size > len(order) and self.batch_size != "auto":
                warnings.warn(f"batch_size is larger than the sample, and is clipped to {len(order)}.", stacklevel=5)
        trainer = Trainer(rows, kernel_ready(targets.values, dtype), weights, layers, rule, min(size, len(order)))
        if rule.optimiser == GRADIENT:
            bar = iter(steps(max_iter, label))
            options = {
                "maxfun": check_count("max_fun", self.max_fun),
                "maxiter": max_iter,
                "gtol": check_size("tol", self.tol),
            }
            result = minimise_in_batch(trainer, n, options, lambda _: next(bar, None))
            layers, state = trainer.layers, {"n_iter_": min(result.nit, max_iter), "loss_": float(result.fun), "t_": 0}
            shortfall = (
                f"lbfgs failed to converge: {result.message}. Raise max_iter, or scale X." if result.status else None
            )
        else:
            check = (
                None if held is None else (rows[held], targets.values[held], None if weights is None else weights[held])
            )
            epochs = Epochs(self, trainer, rule, self.__dict__ if goes_on else {}, is_partial)
            stopped = epochs.run(order, random, check, steps(1 if is_partial else max_iter, label))
            layers, state = epochs.best_layers or trainer.layers, epochs.attributes()
            shortfall = (
                None if stopped or is_partial else f"Maximum iterations ({max_iter}) reached before convergence."
            )
        if not (math.isfinite(state["loss_"]) and all(np.isfinite(each).all() for each in layers)):
            raise ValueError(DIVERGED)
        if shortfall:
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=5)
        for name in Epochs.STATE:
            self.__dict__.pop(name, None)
        state |= {"coefs_": [each[:-1].copy() for each in layers], "intercepts_": [each[-1].copy() for each in layers]}
        state |= {"n_layers_": len(units), "n_outputs_": units[-1], "out_activation_": targets.activation}
        self._set_fitted(rows, names, **state, **targets.attributes)

    def _split(
        self, targets: Targets, random: np.random.RandomState, is_partial: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.model_selection import train_test_split

        if is_partial:
            raise ValueError("partial_fit does not support early_stopping=True.")
        strata = targets.values[:, 0] if targets.activation == "logistic" and targets.n_outputs == 1 else None
        order, held = train_test_split(
            np.arange(len(targets.values)), test_size=self.validation_fraction, random_state=random, stratify=strata
        )
        if len(held) < 2:
            raise ValueError("The validation set is too small. Raise validation_fraction, or pass more rows.")
        return order, held

    def _outputs(self, X: Any, output: str) -> np.ndarray:
        rows = self._new_rows(X)
        return forward(
            rows, self.coefs_, self.intercepts_, ACTIVATIONS.index(self.activation), ACTIVATIONS.index(output)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

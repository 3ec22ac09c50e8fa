"""Epochs of minibatches. Threads share each batch by its samples, and then its update by the weights."""

import math
from typing import Any

import numpy as np

from fastml._kernels.linear.design import Design, as_design, padded_centre
from fastml._kernels.network.layout import (
    CHUNKS_AT,
    TURNED_AT,
    VALUES_AT,
    WEIGHTS_AT,
    Layout,
    layer_views,
    plan,
    zeros,
)
from fastml._kernels.network.passes import ADAM, Bench, Rule, gather_sparse, learn, propagate
from fastml._kernels.pairwise.matrices import Rows
from fastml._runtime.blas import LARGE_SIDE, quiet_blas
from fastml._runtime.compile import inlined
from fastml._runtime.launch import join
from fastml._runtime.memory import require_memory
from fastml._runtime.stages import CALL_NANOSECONDS, THREAD_NANOSECONDS, ends_stage, nearest_block, open_stage, staged
from fastml._runtime.threads import thread_count

MOST_ROWS, MOST_VALUES = 512, 2**24  # in hand at once; a larger batch adds up its gradient over several
LEARNING, AT, N_UPDATES, N_LEFT = range(4)  # the places of the counters; AT is the first sample in hand
RATE, STEP_RATE, BATCH_WEIGHT, BATCH_LOSS, LOSS = range(5)  # and of the running figures


@inlined
def _in_hand(at: int, batch_size: int, n: int, n_rows: int) -> tuple[int, int, int]:
    """Where the batch starts and stops, and where the samples in hand stop."""
    start = at - at % batch_size
    stop = min(start + batch_size, n)
    return start, stop, min(at + n_rows, stop)


@staged
def _train(
    team: np.ndarray, stages: np.ndarray, design: Design, targets: np.ndarray, sample_weights: np.ndarray,
    order: np.ndarray, batch_size: int, layout: Layout, rule: Rule, bench: Bench, taken: np.ndarray,
    counters: np.ndarray, figures: np.ndarray,
) -> None:  # fmt: skip
    """No result depends on how the work is cut, so there is a block for each thread."""
    thread, levels, n_blocks = join(team), layout.levels, len(taken)
    while True:
        block = nearest_block(stages, taken, thread, n_blocks)
        if block < 0:
            return
        at = counters[AT]
        start, stop, end = _in_hand(at, batch_size, len(order), layout.n_rows)
        if counters[LEARNING]:
            share = 1 / figures[BATCH_WEIGHT] if figures[BATCH_WEIGHT] > 0 else 0.0
            for layer in range(len(levels) - 2):
                n_chunks, part = levels[layer + 1, CHUNKS_AT] - levels[layer, CHUNKS_AT], (block + layer) % n_blocks
                first, last = part * n_chunks // n_blocks, (part + 1) * n_chunks // n_blocks
                if not (layer or len(bench.zeros)):
                    gather_sparse(design, order[at:end], first, last, at > start, layout, bench)
                for chunk in range(first, last):
                    learn(
                        layer, chunk, end - at, at > start, end == stop, share, figures[STEP_RATE], layout, rule, bench
                    )
        else:
            n_groups = (end - at + 7) // 8
            first, last = block * n_groups // n_blocks * 8, min((block + 1) * n_groups // n_blocks * 8, end - at)
            if first < last:
                propagate(design, targets, sample_weights, order[at + first : at + last], first, layout, rule, bench)
        if not ends_stage(stages):
            continue
        if counters[LEARNING]:
            if end == stop and figures[BATCH_WEIGHT] > 0:
                for size in bench.sizes:
                    figures[BATCH_LOSS] += 0.5 * rule.alpha * size
                figures[LOSS] += figures[BATCH_LOSS] / figures[BATCH_WEIGHT] * (stop - start)
            counters[AT], counters[N_LEFT] = end, 0 if end == len(order) else counters[N_LEFT] - 1
        else:
            loss, weight = (figures[BATCH_LOSS], figures[BATCH_WEIGHT]) if at > start else (0.0, 0.0)
            for row in range(end - at):
                loss += bench.losses[row]
                weight += sample_weights[order[at + row]] if len(sample_weights) else 1.0
            counters[N_UPDATES] += end == stop
            n = float(counters[N_UPDATES])
            unbiased = (
                math.sqrt(1 - rule.second_decay**n) / (1 - rule.first_decay**n) if rule.optimiser == ADAM else 1.0
            )
            figures[BATCH_LOSS], figures[BATCH_WEIGHT], figures[STEP_RATE] = loss, weight, figures[RATE] * unbiased
        counters[LEARNING] ^= 1
        for block in range(n_blocks):
            taken[block, 0] = 0
        open_stage(stages, n_blocks if counters[N_LEFT] else 0)


class Trainer:
    """A network on its bench. `layers` has each layer's weights, with the intercepts as a last row."""

    def __init__(
        self,
        X: Rows,
        targets: np.ndarray,
        weights: np.ndarray | None,
        layers: list[np.ndarray],
        rule: Rule,
        batch_size: int,
    ) -> None:
        dtype, units = layers[0].dtype, [X.shape[1], *(layer.shape[1] for layer in layers)]
        width = units[0] if type(X) is np.ndarray else 0
        n_rows = min(batch_size, MOST_ROWS, max(MOST_VALUES // (width + sum(units[1:])), 8))
        self._layout = layout = plan(units, n_rows, dtype.itemsize, not width)
        needed = (4 * layout.levels[-1, WEIGHTS_AT] + 2 * layout.levels[-1, VALUES_AT]) * dtype.itemsize
        require_memory(int(needed), "This network", "Use narrower layers.")
        columns = WEIGHTS_AT, TURNED_AT, WEIGHTS_AT, WEIGHTS_AT, WEIGHTS_AT, VALUES_AT, VALUES_AT
        flats: Any = [zeros(layout, column, dtype) for column in columns]
        rest = padded_centre(np.zeros(width), dtype), np.ones((n_rows, 1), dtype)
        self._bench = Bench(*flats, *rest, np.zeros(n_rows), np.zeros(layout.levels[-1, CHUNKS_AT]))  # type: ignore[call-arg]
        self._data = as_design(X), targets, np.empty(0) if weights is None else weights
        self._rule, self._batch_size, self.n_updates = rule, batch_size, 0
        self._views = layer_views(layout, flats[0], flats[1])
        self.layers, self.gradient, self.velocities, self.squares = (
            [views[0] for views in layer_views(layout, flats[number], flats[1])] for number in (0, 2, 3, 4)
        )
        self.set_layers(layers)

    def set_layers(self, layers: list[np.ndarray]) -> None:
        for (own, turned), given in zip(self._views, layers, strict=True):
            own[:] = given
            if len(turned):
                turned[:] = given[:-1].T

    def epoch(self, order: np.ndarray, rate: float) -> float:
        """Train on these samples in this order, and return the mean of the batches' objectives."""
        weights, n_rows = self._bench.weights, self._layout.n_rows
        nanoseconds = weights.nbytes * (n_rows + 30) / 300 + 20 * n_rows
        n_blocks = max(1, min(thread_count(), int(nanoseconds / (3 * THREAD_NANOSECONDS))))
        counters, figures = np.array([0, 0, self.n_updates, 0]), np.array([rate, 0.0, 0.0, 0.0, 0.0])
        taken, job = np.zeros((n_blocks, 8), np.int64), (order, self._batch_size, self._layout, self._rule, self._bench)
        while counters[AT] < len(order):
            counters[N_LEFT] = CALL_NANOSECONDS // nanoseconds + 1
            _train(n_blocks, nanoseconds if n_blocks > 1 else 0, *self._data, *job, taken, counters, figures)
        self.n_updates = int(counters[N_UPDATES])
        return float(figures[LOSS]) / len(order)


def minimise_in_batch(trainer: Trainer, n: int, options: dict[str, Any], report: Any) -> Any:
    """By SciPy's L-BFGS-B, whose result this is. The trainer's optimiser is GRADIENT, and its batch all n samples."""
    from scipy.optimize import minimize

    order, ends = np.arange(n), np.cumsum([layer.size for layer in trainer.layers])[:-1]

    def adopt(point: np.ndarray) -> None:
        trainer.set_layers(
            [part.reshape(own.shape) for part, own in zip(np.split(point, ends), trainer.layers, strict=True)]
        )

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        adopt(point)
        return trainer.epoch(order, 0.0), np.concatenate(trainer.gradient, axis=None, dtype=np.float64)

    start = np.concatenate(trainer.layers, axis=None, dtype=np.float64)
    with quiet_blas(LARGE_SIDE):
        result = minimize(evaluate, start, method="L-BFGS-B", jac=True, options=options, callback=report)
    adopt(result.x)
    return result

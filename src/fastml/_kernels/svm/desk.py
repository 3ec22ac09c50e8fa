"""What the solver keeps on one dual problem while it works on it.

Classification and regression are one problem, in signed coefficients:

    minimise  b'Kb / 2 - y'b + epsilon |b|_1   with  sum(b) = 0  and  low <= b <= high.

With the residuals r = y - Kb, raising a coefficient gains `r + up` for each unit, and lowering one costs `r + down`.
The largest gain less the least cost is the gap, which is at most 0 at the optimum.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._runtime.compile import inlined

BLOCKED = 1e300  # `down`, or `-up`, where a coefficient is at its bound
RESIDUAL, COEF, SYNCED, LOW, HIGH, UP, DOWN, N_LINES = range(8)  # the rows of `lines`
ID, SLOT, STAMP, OWNER, N_MARKS = range(5)  # of `marks`
CHOSEN, CHOSEN_ID, CHANGED_ID, CHANGED_SLOT, MISSING_ID, MISSING_SLOT, FREE, N_LISTS = range(8)  # of `lists`
OLD_COEF, NEW_COEF, OWN_LOW, OWN_HIGH, CHANGE, DIRECTION, UNIT_DIRECTION, PRODUCT, N_SMALL = range(9)  # of `small`
GAIN, COST, DIAGONAL, N_QUICK = range(4)  # of `quick`

_COUNTS = (
    *("problem", "stage", "is_paused", "is_finished", "n", "n_active", "n_chosen", "n_changed", "n_missing"),
    *("n_steps", "n_rounds", "n_slots", "hand", "n_distinct", "cursor", "is_whole", "size"),
)
_AMOUNTS = ("top", "bottom", "noise", "repeated", "spent")
STATE = np.dtype(
    [*((name, np.int64) for name in _COUNTS), *((name, float) for name in _AMOUNTS), ("unused", float, 10)]
)


class Desk(NamedTuple):
    """A place is a position in `lines` and `marks`. The active places come first; the others' residuals lag.

    In Python each array has one more axis, for the crews.
    """

    state: Any  # a STATE
    lines: np.ndarray  # (N_LINES, n) float64. SYNCED: the coefficients that the lagging residuals have seen
    marks: np.ndarray  # (N_MARKS, n) int32: each place's row, slot in `cache` and last round; each slot's place
    keys: np.ndarray  # (2, n) float32, for choosing the working set
    panels: np.ndarray  # of the places
    cache: np.ndarray  # flat: rows of kernel values at the active places
    square: np.ndarray  # flat: those among the working set
    lists: np.ndarray  # (N_LISTS, size of the working set) int32
    small: np.ndarray  # (N_SMALL, the same) float64
    quick: np.ndarray  # (N_QUICK, the same) in the dtype of the kernel values
    factor: np.ndarray  # (most free, most free) float64, for Newton steps


@inlined
def up_offset(coef: float, high: float, epsilon: float) -> float:
    return -BLOCKED if coef >= high else epsilon if coef < 0 else -epsilon


@inlined
def down_offset(coef: float, low: float, epsilon: float) -> float:
    return BLOCKED if coef <= low else -epsilon if coef > 0 else epsilon


@inlined
def set_coef(lines: np.ndarray, place: int, coef: float, epsilon: float) -> None:
    lines[COEF, place] = coef
    lines[UP, place] = up_offset(coef, lines[HIGH, place], epsilon)
    lines[DOWN, place] = down_offset(coef, lines[LOW, place], epsilon)


@inlined
def is_free(lines: np.ndarray, place: int) -> bool:
    return lines[UP, place] == lines[DOWN, place]


@inlined
def whole_panels(n: int, width: int) -> int:
    return (n + width - 1) // width * width

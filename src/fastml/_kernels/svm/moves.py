"""Moving one coefficient of the working set, within its bounds and never across zero."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.svm.desk import COST, GAIN, NEW_COEF, OWN_HIGH, OWN_LOW, Desk, down_offset, up_offset
from fastml._runtime.compile import inlined

LANES = 16
FAR = 1e30  # the cost of a move that is blocked
DUST = 1e-12  # a move that leaves no more than this share of its room goes all the way


class Units(NamedTuple):
    stride: int  # of `square`
    scale: float  # of gains and costs
    largest: float  # kernel value on the diagonal
    epsilon: float  # times `scale`


@inlined
def _end(desk: Desk, member: int, direction: float) -> float:
    coef, bound = desk.small[NEW_COEF, member], desk.small[OWN_HIGH if direction > 0 else OWN_LOW, member]
    return 0.0 if coef * direction < 0 else bound


@inlined
def room(desk: Desk, member: int, direction: float) -> float:
    return abs(_end(desk, np.uintp(member), direction) - desk.small[NEW_COEF, np.uintp(member)])


@inlined
def move(desk: Desk, units: Units, member: int, change: float) -> None:
    """The member's gain and cost follow its new status. What the change does to residuals is left to the caller."""
    at, small, quick = np.uintp(member), desk.small, desk.quick
    old, low, high, end = small[NEW_COEF, at], small[OWN_LOW, at], small[OWN_HIGH, at], _end(desk, at, change)
    if change > 0:
        residual = quick[GAIN, at] - up_offset(old, high, units.epsilon)
    else:
        residual = quick[COST, at] - down_offset(old, low, units.epsilon)
    small[NEW_COEF, at] = new = end if abs(change) >= abs(end - old) * (1 - DUST) else old + change
    quick[GAIN, at] = max(residual + up_offset(new, high, units.epsilon), -FAR)
    quick[COST, at] = min(residual + down_offset(new, low, units.epsilon), FAR)

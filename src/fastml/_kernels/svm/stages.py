"""The work that threads share: packing points, the working set's kernel values, and the update of residuals."""

import numpy as np

from fastml._kernels.pairwise.gram import Gram, fill_values, pack_points
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.tile import ROWS, WIDTH
from fastml._kernels.svm.desk import (
    CHANGE,
    CHANGED_ID,
    CHANGED_SLOT,
    CHOSEN_ID,
    ID,
    MISSING_ID,
    MISSING_SLOT,
    RESIDUAL,
    Desk,
    whole_panels,
)  # fmt: skip
from fastml._runtime.compile import inlined, outlined

# UPDATE is for the active places, and CATCH_UP for the others.
IDLE, PACK, SQUARE, UPDATE, CATCH_UP = range(5)


@inlined
def stage_places(desk: Desk) -> tuple[int, int]:
    """What the stage covers; for SQUARE, the members of the working set."""
    state = desk.state
    stop = state.n_chosen if state.stage == SQUARE else state.n_active if state.stage == UPDATE else state.n
    return state.n_active if state.stage == CATCH_UP else 0, stop


@inlined
def _subtract(residuals: np.ndarray, total: Vec) -> None:
    simd.store(residuals, 0, simd.load(residuals, 0, WIDTH) - simd.convert(total, np.float64))


@outlined
def _evaluate(
    gram: Gram, ids: np.ndarray, point_ids: np.ndarray, panel: np.ndarray, table: np.ndarray,
    changes: np.ndarray, residuals: np.ndarray, slots: np.ndarray, stride: int, kept: np.ndarray,
) -> None:  # fmt: skip
    """Take these rows' values, times their changes, off the residuals. With no changes, keep them in their slots."""
    values = simd.stack_array(panel.dtype, ROWS, WIDTH)
    for first in range(0, len(ids), ROWS):
        n = fill_values(gram, ids, first, point_ids, panel, table, values)
        if len(changes):
            total = simd.splat(0, panel.dtype, WIDTH)
            for r in range(n):
                total = simd.multiply_add(simd.load(values, (r, 0), WIDTH), changes[np.uintp(first + r)], total)
            _subtract(residuals, total)
        else:
            for r in range(n):
                slot = slots[np.uintp(first + r)] if len(slots) else first + r
                simd.store(kept, slot * stride, simd.load(values, (r, 0), WIDTH))


@inlined
def _recall(changes: np.ndarray, residuals: np.ndarray, slots: np.ndarray, stride: int, kept: np.ndarray) -> None:
    """The same from kept values, with the same sums: the size of the cache does not change a bit."""
    for first in range(0, len(changes), ROWS):
        total = simd.splat(0, kept.dtype, WIDTH)
        for r in range(np.uintp(first), np.uintp(min(first + ROWS, len(changes)))):
            total = simd.multiply_add(simd.load(kept, slots[r] * stride, WIDTH), changes[r], total)
        _subtract(residuals, total)


@inlined
def work_on_panel(gram: Gram, desk: Desk, left: int, spare: np.ndarray, table: np.ndarray) -> None:
    """Do the stage's work on the WIDTH places from `left`. `spare` is room for a panel."""
    state, lists = desk.state, desk.lists
    own_panel = state.stage == SQUARE and not state.is_whole
    point_ids = lists[CHOSEN_ID][left:] if own_panel else desk.marks[ID][left:]
    panel = spare if own_panel else desk.panels[left // WIDTH]
    if own_panel or state.stage == PACK:
        pack_points(gram, point_ids, panel)
    if state.stage == PACK:
        return
    changes, residuals = desk.small[CHANGE][: state.n_changed], desk.lines[RESIDUAL][left:]
    is_kept = state.stage == UPDATE and (state.is_whole or state.n_slots > 0)
    ids, slots, stride, kept = lists[CHANGED_ID][: state.n_changed], lists[MISSING_SLOT], 0, desk.cache
    if state.stage == SQUARE or (is_kept and state.is_whole):
        ids, slots = lists[CHOSEN_ID][: state.n_chosen if state.stage == SQUARE else 0], slots[:0]
        stride, kept = whole_panels(state.n_chosen, WIDTH), desk.square[left:]
    elif is_kept:
        ids, stride, kept = lists[MISSING_ID][: state.n_missing], whole_panels(state.n_active, WIDTH), kept[left:]
    _evaluate(gram, ids, point_ids, panel, table, changes[:0] if stride else changes, residuals, slots, stride, kept)
    if is_kept:
        _recall(changes, residuals, lists[CHANGED_SLOT], stride, kept)

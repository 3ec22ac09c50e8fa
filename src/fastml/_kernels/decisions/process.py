"""A decision process as kernels take it."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._kernels.linear.design import Design, as_design, row_nanoseconds
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.csr import Sparse, true_cells
from fastml._runtime.launch import claim, count_blocks, join, parallel

BLOCK = 64
SPARSE_SHARE = 0.1


class Process(NamedTuple):
    """Each has a row or an entry for each pair: state times the number of actions, plus action."""

    transitions: Rows
    scales: np.ndarray  # which make the rows sum to 1
    rewards: np.ndarray  # expected
    by_step: Any  # None, or the rewards by next state

    @property
    def shape(self) -> tuple[int, int]:
        n_pairs, n_states = self.transitions.shape
        return n_states, n_pairs // n_states


@parallel
def _sum_rows(team: np.ndarray, design: Design, ones: np.ndarray, sums: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        first, stop = block * BLOCK, min((block + 1) * BLOCK, len(sums))
        for pair in range(first, stop):
            sums[pair] = design.dot_row(pair, ones) if design.lowest(pair, pair + 1) >= 0 else np.nan


def without_zeros(rows: Rows) -> Sparse:
    if type(rows) is not np.ndarray:
        return rows
    columns, starts = true_cells(rows != 0)
    values = rows.ravel().take(columns + np.repeat(np.arange(len(rows)) * rows.shape[1], np.diff(starts)))
    return csr_array((values, columns, starts), shape=rows.shape)


def survey(rows: Rows) -> tuple[Rows, np.ndarray]:
    """The rows in the form that is quicker to multiply, and their sums: NaN where one has a negative value."""
    if type(rows) is np.ndarray and rows.shape[1] >= 64 and (rows[:: len(rows) // 32 + 1] != 0).mean() < SPARSE_SHARE:
        rows = without_zeros(rows)
    sums = np.empty(rows.shape[0])
    _sum_rows(
        count_blocks(len(sums), BLOCK),
        2 * len(sums) * row_nanoseconds(rows),
        as_design(rows),
        np.ones(rows.shape[1]),
        sums,
    )
    return rows, sums

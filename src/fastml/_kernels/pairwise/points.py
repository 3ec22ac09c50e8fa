"""The points of a kernel function, centred and scaled so that the tile loses few digits, and rows put in their form."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._kernels.pairwise import gram as forms
from fastml._kernels.pairwise.dense import PRODUCT_FORM_FEATURES
from fastml._kernels.pairwise.gram import DenseGram, Formula, GivenGram, Gram, SparseGram, pack_points
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.csr import Csr, expand
from fastml._kernels.primitives.embedding import central_values, centre_rows
from fastml._kernels.primitives.metrics import Euclidean
from fastml._kernels.primitives.tile import WIDTH
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import aligned_empty, require_memory

MOST_FILLED = 0.1  # sparse points with more of their cells stored are faster dense
PRODUCT_FORM_REACH = {4: 8.0, 8: 1024.0}  # by item size: the most that gamma times a squared length may be
_KINDS = {"poly": forms.POLYNOMIAL, "sigmoid": forms.SIGMOID, "rbf": forms.RBF_BY_PRODUCTS}


class KernelFunction(NamedTuple):
    """ "linear", "rbf", "poly", "sigmoid", "precomputed", or "centred": linear, about a point among the points."""

    name: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


@parallel
def _pack_all(team: np.ndarray, gram: Gram, ids: np.ndarray, panels: np.ndarray) -> None:
    join(team)
    for p in claim(team):
        pack_points(gram, ids[p * WIDTH :], panels[p])


class Points:
    """`gram` is among the points themselves, and `against(X)` from other rows to them."""

    gram: Any
    centre: Any
    n_lines = 1  # of a panel
    n_columns = 0  # of the table that `fill_values` needs
    steps: float  # the cost of a value, in steps of the dense tile
    n_terms: float  # in a product
    is_moved = False  # whether centring or a narrower dtype has rounded the points

    def __init__(self, function: KernelFunction, dtype: Any) -> None:
        self.function, self.dtype = function, np.dtype(dtype)
        limit = np.finfo(dtype).maxexp - 2
        self.scale = 2.0 ** max(-limit, min(math.frexp(function.gamma)[1] // 2, limit))  # which rounds nothing
        self.factor = function.gamma / self.scale / self.scale

    def _formula(self, by_differences: bool = False) -> Formula:
        name, _, coef0, degree = self.function
        if name == "rbf":
            kind = forms.RBF_BY_DIFFERENCES if by_differences else forms.RBF_BY_PRODUCTS
            return Formula(kind, -self.factor / math.log(2), -math.inf, 1)
        return Formula(_KINDS.get(name, forms.PLAIN), self.factor, coef0, degree)

    def against(self, X: Rows) -> Any:
        raise NotImplementedError

    def tables(self, n_threads: int) -> np.ndarray:
        return np.zeros((n_threads, self.n_columns, forms.TABLE_LANES))

    def panels(self, ids: np.ndarray) -> np.ndarray:
        """Of these points, which fill whole panels."""
        panels = aligned_empty((len(ids) // WIDTH, self.n_lines, WIDTH), self.dtype)
        _pack_all(len(panels), 0.1 * panels.nbytes, self.gram, ids, panels)
        return panels

    @cached_property
    def each(self) -> float:
        """A guess at the nanoseconds that one value takes."""
        return (self.steps + 16) * self.dtype.itemsize / 400

    def errors(self) -> np.ndarray:
        """For each point, about how far rounding moves its value with any other; infinite if values may overflow."""
        (kind, factor, offset, degree), sums = self.gram.formula, 2 + math.sqrt(self.n_terms) / 4
        with np.errstate(all="ignore"):
            reach = self.gram.point_squares * np.float64(abs(factor))
            if kind == forms.RBF_BY_DIFFERENCES:
                sizes = sums + np.sqrt(reach) if self.is_moved else np.full(len(reach), sums)
            elif kind == forms.RBF_BY_PRODUCTS:
                sizes = sums * (1 + reach)
            else:
                sizes = (np.sqrt(reach) * math.sqrt(reach.max()) + abs(offset)) ** degree * (sums * max(degree, 1))
        return sizes * (np.finfo(self.dtype).eps / 2)


class DensePoints(Points):
    def __init__(self, function: KernelFunction, Y: np.ndarray, dtype: Any) -> None:
        super().__init__(function, dtype)
        self.n_lines = Y.shape[1] + 1
        self.steps = self.n_terms = Y.shape[1]
        narrowed, is_rbf = Y.itemsize > self.dtype.itemsize, function.name == "rbf"
        by_differences = is_rbf and Y.shape[1] < PRODUCT_FORM_FEATURES
        self._move(Y, function.name == "centred" or (is_rbf and (narrowed or not by_differences)))
        if is_rbf and not (
            by_differences or self.squares.max() * self.factor <= PRODUCT_FORM_REACH[self.dtype.itemsize]
        ):
            by_differences = True
            if not narrowed:
                self._move(Y, False)
        self.gram = DenseGram(self._formula(by_differences), self.squares, self.squares, self.rows, self.rows)

    def _move(self, Y: np.ndarray, centred: bool) -> None:
        wider = np.promote_types(Y.dtype, self.dtype)
        self.centre = central_values(Y).astype(wider) if centred else np.zeros(Y.shape[1], wider)
        self.rows, self.squares = centre_rows(Y, self.centre, self.scale, self.dtype)
        self.is_moved = centred

    def against(self, X: Rows) -> DenseGram:
        rows, squares = centre_rows(X if type(X) is np.ndarray else X.toarray(), self.centre, self.scale, self.dtype)
        return DenseGram(self.gram.formula, squares, self.squares, rows, self.rows)


class SparsePoints(Points):
    """In float64, on the columns that some point has. Only columns that most points have are centred."""

    def __init__(self, function: KernelFunction, Y: Rows) -> None:
        super().__init__(function, np.float64)
        self.columns, counts = np.unique(np.append(Y.indices, 0), return_counts=True)
        self.n_columns, self.n_terms = len(self.columns), Y.nnz / Y.shape[0]
        self.steps = 12 * self.n_terms + 30
        self.centre = common_values(Y, self.columns, counts) if function.name in ("rbf", "centred") else None
        rows, whole, squares = self._moved(Y)
        by_differences = function.name == "rbf" and not squares.max() * self.factor <= PRODUCT_FORM_REACH[8]
        self.gram = SparseGram(self._formula(by_differences), squares, squares, rows, rows, whole, whole)

    def _moved(self, X: Rows) -> tuple[Csr, Csr, np.ndarray]:
        X = less_row(X, self.centre)
        scaled = expand(Euclidean(True), X if self.scale == 1 else X.astype(np.float64) * self.scale)
        values, columns, starts = scaled.embedded
        places = self.columns.searchsorted(columns).clip(max=self.n_columns - 1)
        rows = Csr(np.where(self.columns[places] == columns, values, 0), places.astype(np.int32), starts)
        return rows, scaled.embedded, scaled.terms

    def against(self, X: Rows) -> SparseGram:
        rows, whole, squares = self._moved(csr_array(X) if type(X) is np.ndarray else X)
        return self.gram._replace(rows=rows, whole_rows=whole, row_squares=squares)


class GivenPoints(Points):
    """The columns of a matrix of kernel values."""

    steps, n_terms = 60, 0

    def __init__(self, n_points: int, matrix: np.ndarray) -> None:
        super().__init__(KernelFunction("precomputed"), np.float64)
        sizes = np.abs(matrix.diagonal(), dtype=np.float64) if matrix.shape == (n_points,) * 2 else np.zeros(n_points)
        self.gram = GivenGram(self._formula(), sizes, sizes, matrix)

    def against(self, X: np.ndarray) -> GivenGram:
        return self.gram._replace(rows=X)


def common_values(Y: Rows, columns: np.ndarray, counts: np.ndarray) -> Rows | None:
    """A sparse row with a central value in each column that most rows have; None if there is no such column."""
    if not len(common := columns[2 * counts > Y.shape[0] + 1]):
        return None
    sample = Y[:: Y.shape[0] // 32 + 1][:, common].toarray()
    return csr_array((central_values(sample.astype(np.float64)), common, [0, len(common)]), shape=(1, Y.shape[1]))


def less_row(X: Rows, row: Rows | None) -> Rows:
    return X if row is None else (X - csr_array(np.ones((X.shape[0], 1))) @ row).sorted_indices()


def as_points(function: KernelFunction, Y: Rows, dtype: Any) -> Points:
    """Only dense points take a dtype other than float64."""
    if function.name == "precomputed":
        return GivenPoints(Y.shape[1], Y)
    if type(Y) is not np.ndarray and Y.nnz <= MOST_FILLED * Y.shape[0] * Y.shape[1]:
        return SparsePoints(function, Y)
    require_memory(16 * math.prod(Y.shape), "A dense copy of the rows", "Use fewer of them.")
    return DensePoints(function, Y if type(Y) is np.ndarray else Y.toarray(), dtype)

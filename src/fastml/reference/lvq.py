"""Learning vector quantisation: each row pulls a prototype of its class closer, or pushes another class's away."""

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats, _floats, _sum_of_squares


def lvq(
    X: ArrayLike,
    y: ArrayLike,
    prototypes: ArrayLike,
    prototype_labels: ArrayLike,
    *,
    method: str = "glvq",
    learning_rate: float = 0.1,
    max_iter: int = 20,
    sample_weight: ArrayLike | None = None,
) -> Floats:
    """Train the prototypes on the rows in order. Ties go to the lowest prototype.

    Parameters
    ----------
    X : array-like of shape (n, d)
    y : array-like of shape (n,)
    prototypes : array-like of shape (k, d)
    prototype_labels : array-like of shape (k,)
    method : {"glvq", "lvq1"}
        LVQ1 moves the nearest prototype. GLVQ moves the nearest right and the nearest wrong one, at squared distances
        d1 and d2, to lower a sigmoid of (d1 - d2) / (d1 + d2).
    learning_rate : float
        A row's rate in epoch e, counted from 0, is this over 1 + e, times its weight over the mean weight; at most 1.
    max_iter : int
        The number of epochs.
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    ndarray of shape (k, d)

    Examples
    --------
    >>> lvq([[2], [8]], [0, 0], [[0], [10]], [0, 1], method="lvq1", learning_rate=0.5, max_iter=1).ravel()
    array([ 1., 11.])
    """
    X, prototypes = _floats(X), _floats(prototypes).copy()
    weights = _weights(sample_weight, len(X))
    is_right = np.asarray(y)[:, None] == np.asarray(prototype_labels)
    for epoch in range(max_iter):
        rates = np.minimum(learning_rate / (1 + epoch) * weights / weights[weights > 0].mean(), 1)
        for x, right, rate in zip(X, is_right, rates, strict=True):
            offsets = x - prototypes
            squares = _sum_of_squares(offsets)
            if method == "lvq1":
                nearest = squares.argmin()
                prototypes[nearest] += (rate if right[nearest] else -rate) * offsets[nearest]
                continue
            friend, rival = np.where(right, squares, np.inf).argmin(), np.where(right, np.inf, squares).argmin()
            d1, d2 = squares[friend], squares[rival]
            if d1 + d2 > 0:
                sigmoid = 1 / (1 + np.exp(-4 * (d1 - d2) / (d1 + d2)))
                step = rate * 4 * sigmoid * (1 - sigmoid) / (d1 + d2)
                prototypes[friend] += step * d2 * offsets[friend]
                prototypes[rival] -= step * d1 * offsets[rival]
    return prototypes

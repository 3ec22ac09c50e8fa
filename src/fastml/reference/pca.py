"""Principal components, as the singular value decomposition of the centred rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.least_squares import _centre
from fastml.reference.pairwise import Floats, _floats


class PrincipalAxes(NamedTuple):
    """The rows of `components` are the axes, by falling variance. The largest entry of each, in size, is positive."""

    mean: Floats
    components: Floats
    singular_values: Floats
    variances: Floats


def pca(X: ArrayLike) -> PrincipalAxes:
    """Find all min(n, d) principal axes of X, which has shape (n, d) and at least two rows.

    Examples
    --------
    >>> axes = pca([[-3, -4], [0, 0], [3, 4]])
    >>> axes.components[0], axes.variances.round(9)
    (array([0.6, 0.8]), array([25.,  0.]))
    """
    X = _floats(X)
    centred, mean = _centre(X, np.ones(len(X)))
    _, singular, components = np.linalg.svd(centred, full_matrices=False)
    largest = np.take_along_axis(components, np.abs(components).argmax(axis=1, keepdims=True), axis=1)
    return PrincipalAxes(mean, components * np.sign(largest), singular, singular**2 / (len(X) - 1))


def pca_transform(X: ArrayLike, axes: PrincipalAxes, n_components: int, whiten: bool = False) -> Floats:
    """Compute the rows' coordinates along the first axes; if `whiten`, in units of each axis's standard deviation.

    Examples
    --------
    >>> pca_transform([[6, 8]], pca([[-3, -4], [0, 0], [3, 4]]), 1, whiten=True)
    array([[2.]])
    """
    coordinates = (_floats(X) - axes.mean) @ axes.components[:n_components].T
    return coordinates / np.sqrt(axes.variances[:n_components]) if whiten else coordinates

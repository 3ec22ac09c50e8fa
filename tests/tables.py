"""Tables that are hard on trees, and the bounds within which two trees must agree."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from strategies import EPS, T, assert_within, seeds, sizes

CLASS_CRITERIA = ["gini", "entropy"]
NUMBER_CRITERIA = ["squared_error", "poisson", "absolute_error"]
CRITERIA = CLASS_CRITERIA + NUMBER_CRITERIA

NUMERIC = ["normal", "ties", "binary", "timestamp", "constant"]
CATEGORIES = {"few": 3, "eight": 8, "many": 14}
WEIGHTS = [None, "integer", "real", "zeros"]

WEATHER_COLUMNS = ["outlook", "temperature", "humidity", "wind"]
WEATHER = """
    sunny hot high calm N, sunny hot high windy N, overcast hot high calm P, rain mild high calm P,
    rain cool normal calm P, rain cool normal windy N, overcast cool normal windy P, sunny mild high calm N,
    sunny cool normal calm P, rain mild normal calm P, sunny mild normal windy P, overcast mild high windy P,
    overcast hot normal calm P, rain mild high windy N
"""
CHINESE = {
    **{"outlook": "天气", "temperature": "气温", "humidity": "湿度", "wind": "风"},
    **{"sunny": "晴", "overcast": "多云", "rain": "雨", "hot": "热", "mild": "适中", "cool": "冷"},
    **{"high": "高", "normal": "正常", "calm": "无风", "windy": "有风", "N": "否", "P": "是"},
}


def weather(say=str):
    """Return the rows and the classes of the weather example, with each word passed through `say`."""
    rows = [[say(word) for word in row.split()] for row in WEATHER.split(",")]
    return [row[:-1] for row in rows], [row[-1] for row in rows]


class Table(NamedTuple):
    """X is the reference's form: floats, NaN for missing, and codes in the columns listed in `categorical`."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    categorical: list[int]

    def raw(self, X=None):
        """Return X, or other rows, as a user has them: each category a word, the words sorted as their codes."""
        X = self.X if X is None else X
        if not self.categorical:
            return X
        cells = X.astype(object)
        for j in self.categorical:
            cells[:, j] = [None if np.isnan(code) else f"c{int(code):06}" for code in X[:, j]]
        return cells

    def queries(self, n=60):
        """Return some of the rows, then new ones that mix their values with missing and unseen ones."""
        rng = np.random.default_rng(len(self.X))
        mixed = np.column_stack([rng.choice(column, n) for column in self.X.T])
        mixed += (rng.random(mixed.shape) < 0.15) * [
            99_999 if j in self.categorical else 0.5 for j in range(mixed.shape[1])
        ]
        mixed[rng.random(mixed.shape) < 0.15] = np.nan
        return np.vstack([self.X[:300], mixed])

    def copies(self):
        """Return the table with each row repeated as often as its whole weight says."""
        rows = np.repeat(np.arange(len(self.X)), self.weights.astype(int))
        return self._replace(X=self.X[rows], y=self.y[rows], weights=None)


def make_column(kind, n, rng):
    match kind:
        case "normal":
            return rng.normal(size=n)
        case "ties":
            return rng.integers(-3, 4, size=n) / 2
        case "binary":
            return rng.integers(2, size=n).astype(float)
        case "hundreds":
            return rng.integers(300, size=n).astype(float)
        case "timestamp":
            return T + rng.integers(50, size=n)
        case "constant":
            return np.full(n, 7.0)
        case "identifiers":
            return rng.permutation(n).astype(float)
    return rng.integers(CATEGORIES[kind], size=n).astype(float)


def make_weights(kind, n, rng):
    if kind is None:
        return None
    weights = rng.uniform(0.2, 3, size=n) if kind == "real" else rng.integers(kind != "zeros", 4, size=n).astype(float)
    weights[0] = weights[0] or 1
    return weights


def make_table(
    columns, n, criterion="gini", *, n_classes=3, n_outputs=1, missing=0.0, weights=None, whole=False, seed=0
):
    """Draw a table whose targets depend on every column, and on noise. `whole` rounds a regression's targets."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([make_column(kind, n, rng) for kind in columns])
    categorical = [j for j, kind in enumerate(columns) if kind in CATEGORIES or kind == "identifiers"]
    X[:, :] = np.where(rng.random(X.shape) < missing * (rng.random(len(columns)) < 0.8), np.nan, X)
    X[0] = np.nan_to_num(X[0])  # a column with no value at all would not show its kind
    signal = 0.5 * rng.normal(size=(n, n_outputs))
    for j, column in enumerate(X.T):
        values, codes = np.unique(column, return_inverse=True)
        if j in categorical:
            X[:, j] = np.where(np.isnan(column), np.nan, codes)
            signal += rng.normal(size=(len(values), n_outputs))[codes]
        else:
            signal += np.sin(codes[:, None] / len(values) * rng.uniform(1, 7, size=n_outputs))
    if criterion not in NUMBER_CRITERIA:
        y = signal.argsort(axis=0).argsort(axis=0) * n_classes // n
    elif criterion == "poisson":
        y = np.exp(signal / 2)
        y = np.floor(y) if whole else y
        y[0] += 1
    else:
        y = np.round(signal) if whole else signal
    return Table(X, y[:, 0] if n_outputs == 1 else y, make_weights(weights, n, rng), categorical)


@st.composite
def tables(draw, criterion="gini", kinds=(*NUMERIC, *CATEGORIES), min_rows=1, max_rows=70, **fixed):
    options = {
        "n_classes": st.sampled_from([2, 3, 5, 9]),
        "n_outputs": st.just(1),
        "missing": st.sampled_from([0.0, 0.1, 0.5]),
        "weights": st.sampled_from(WEIGHTS),
        "whole": st.booleans(),
        "seed": seeds,
    }
    options |= {
        name: value if isinstance(value, st.SearchStrategy) else st.just(value) for name, value in fixed.items()
    }
    columns = draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=5))
    return make_table(columns, draw(sizes(min_rows, max_rows)), criterion, **draw(st.fixed_dictionaries(options)))


def sum_bound(n):
    """Bound the gap between two sums of n terms, as a share of the terms' total size."""
    return 4 * (n + 8) * EPS


def impurity_bound(y, criterion):
    """Bound the error of any node's impurity: a mean of terms no larger than these."""
    spread, largest = (float(np.ptp(y)), float(np.max(y))) if criterion in NUMBER_CRITERIA else (0, 0)
    logarithm = np.log2(len(y)) + 2
    sizes = {"squared_error": spread**2, "absolute_error": spread, "poisson": largest * logarithm, "gini": 1}
    return sum_bound(len(y)) * sizes.get(criterion, logarithm)


def value_bound(y, criterion):
    return sum_bound(len(y)) * (float(np.abs(y).max()) if criterion in NUMBER_CRITERIA else 1)


def assert_same_shape(computed, expected):
    """Check that two binary trees ask about the same columns in the same places."""
    for name in ("feature", "children_left", "children_right"):
        assert_array_equal(getattr(computed, name), getattr(expected, name), err_msg=name)
    assert computed.max_depth == expected.max_depth


def assert_same_binary_tree(computed, expected, y, criterion, *, count_rows=True):
    assert_same_shape(computed, expected)
    assert_array_equal(computed.threshold, expected.threshold)
    inner = expected.feature >= 0
    assert_array_equal(computed.missing_go_to_left[inner], expected.missing_go_to_left[inner])
    if count_rows:
        assert_array_equal(computed.n_node_samples, expected.n_node_samples)
    weights = expected.weighted_n_node_samples
    assert_within(computed.weighted_n_node_samples, weights, sum_bound(len(y)) * weights[0])
    assert_within(computed.value, expected.value, value_bound(y, criterion))
    assert_within(computed.impurity, expected.impurity, impurity_bound(y, criterion))


def assert_same_multiway_tree(computed, expected, n):
    for name in ("feature", "threshold", "n_children"):
        assert_array_equal(getattr(computed, name), getattr(expected, name), err_msg=name)
    inner = expected.feature >= 0
    assert_array_equal(computed.first_child[inner], expected.first_child[inner])
    assert_array_equal(computed.branch[1:], expected.branch[1:])
    assert computed.max_depth == expected.max_depth
    bound = sum_bound(n) * (expected.max_depth + 1)  # each level may scale the weights of missing rows
    weights = expected.weighted_n_node_samples
    assert_within(computed.weighted_n_node_samples, weights, bound * weights[0])
    assert_within(computed.value, expected.value, bound)
    assert_within(computed.impurity, expected.impurity, bound * (np.log2(n) + 2))


def assert_same_path(computed, expected, bound):
    """Compare pruning paths. Links that are equally weak may be cut in any order, so only the last of them counts."""
    steps = []
    for path in (computed, expected):
        last = np.diff(path.ccp_alphas, append=np.inf) > bound
        steps.append([path.ccp_alphas[last], path.impurities[last]])
    assert_within(*steps, bound)


def make_chain(n):
    """Return rows whose labels alternate, so that the best split of each node takes off one row."""
    return np.arange(n, dtype=float)[:, None], np.arange(n) % 2

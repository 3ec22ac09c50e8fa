"""Baskets for the tests of itemsets and rules, and the reference's answers in the form that the API gives them."""

import gzip

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml import reference

KINDS = ["all", "closed", "maximal"]
MEASURES = list(reference.rule_measures(1, 1, 1, 1))
EPS = np.finfo(np.float64).eps
SHOP = [["bread", "milk"], ["bread", "jam", "milk"], ["jam"], [], ["bread", "milk", "tea"], ["bread", "jam"]]


@st.composite
def one_hot(draw, max_items=9):
    """A small matrix whose columns range from empty to full, and may repeat."""
    n_baskets, n_items = draw(st.integers(1, 70)), draw(st.integers(1, max_items))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    X = rng.random((n_baskets, n_items)) < rng.choice([0, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1], n_items)
    return X[:, rng.integers(n_items, size=n_items)] if draw(st.booleans()) else X


def patterned(n_baskets, n_items, seed=0):
    """Each basket holds most of one of six overlapping patterns, and a few other items."""
    rng = np.random.default_rng(seed)
    patterns = rng.random((6, n_items)) < min(0.6, 8 / n_items)
    chances = np.where(patterns[rng.integers(6, size=n_baskets)], 0.9, 1 / n_items)
    return rng.random((n_baskets, n_items)) < chances


def as_lists(X):
    """Items are text, since small integers in lists of one length could pass for a one-hot table."""
    return [[f"item {column}" for column in np.flatnonzero(row)] for row in X]


def names_of(X):
    return [f"item {column}" for column in range(X.shape[1])]


def as_matrix(baskets, min_count=1):
    """The one-hot matrix of the items that occur `min_count` times or more, and those items."""
    items, columns, counts = np.unique(
        [i for basket in baskets for i in basket], return_inverse=True, return_counts=True
    )
    rows = np.repeat(np.arange(len(baskets)), list(map(len, baskets)))
    common = counts >= min_count
    kept = common[columns]
    X = np.zeros((len(baskets), common.sum()), bool, order="F")
    X[rows[kept], (np.cumsum(common) - 1)[columns[kept]]] = True
    return X, items[common].tolist()


def read_baskets(data_folder, file_name):
    with gzip.open(data_folder / "baskets" / f"{file_name}.gz", "rt") as file:
        lines = file.read().splitlines()
    return [line.split(",") if file_name.endswith(".txt") else list(map(int, line.split())) for line in lines]


def named(columns, names):
    return frozenset(columns if names is None else (names[column] for column in columns))


def expected_counts(X, names=None, **options):
    return {named(itemset, names): count for itemset, count in reference.apriori(X, **options).items()}


def expected_rules(X, min_count, metric="confidence", min_threshold=-np.inf, names=None, max_len=None):
    counts = reference.apriori(X, min_count=min_count, max_len=max_len)
    rules = reference.association_rules(counts, len(X), metric, min_threshold)
    return {(named(left, names), named(right, names)): measures for (left, right), measures in rules.items()}


def counts_of(itemsets):
    """The count of each itemset, after checking that the arrays of the result agree with its iteration."""
    pairs = list(itemsets)
    assert len(pairs) == len(dict(pairs)) == len(itemsets)
    assert_array_equal(itemsets.sizes, [len(itemset) for itemset, _ in pairs])
    assert_array_equal(itemsets.sizes, np.sort(itemsets.sizes))
    assert_array_equal(itemsets.supports, [support for _, support in pairs])
    assert_array_equal(itemsets.supports, itemsets.counts / itemsets.n_baskets)
    return dict(zip(dict(pairs), itemsets.counts.tolist(), strict=True))


def counts_in_frame(frame, n_baskets):
    assert frame["itemsets"].is_unique
    return dict(zip(frame["itemsets"], np.rint(frame["support"] * n_baskets).astype(int).tolist(), strict=True))


def assert_rules(frame, expected, n_baskets, measures=MEASURES):
    """Some measures divide by a difference of supports, which can be as small as 1 / n_baskets."""
    sides = list(zip(frame["antecedents"], frame["consequents"], strict=True))
    assert len(sides) == len(expected)
    assert set(sides) == set(expected)
    for name in measures:
        bound = 8 * n_baskets * EPS
        values = [expected[rule][name] for rule in sides]
        assert_allclose(frame[name].to_numpy(float), values, rtol=bound, atol=bound, equal_nan=False, err_msg=name)


def clear_threshold(rules, metric, share=0.5):
    """A threshold that about `share` of the distinct values pass, too far from each for rounding to matter."""
    values = np.unique(np.round([measures[metric] for measures in rules.values()], 7))
    values = values[np.isfinite(values)]
    return float(values[int((1 - share) * len(values))]) - 1e-7 if len(values) else 0.5

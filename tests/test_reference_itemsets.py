"""The reference's itemsets against their definitions and mlxtend, and its rules against mlxtend."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from baskets import (
    KINDS,
    MEASURES,
    assert_rules,
    clear_threshold,
    counts_in_frame,
    expected_counts,
    expected_rules,
    one_hot,
    patterned,
)
from hypothesis import given
from hypothesis import strategies as st
from mlxtend import frequent_patterns as peer

from fastml import reference


@pytest.mark.parametrize("kind", KINDS)
@given(one_hot(max_items=7), st.integers(1, 12), st.none() | st.integers(1, 4))
def test_itemsets_are_those_of_the_definition(kind, X, min_count, max_len):
    every = [itemset for size in range(1, 8) for itemset in combinations(range(X.shape[1]), size)]
    frequent = {itemset: count for itemset in every if (count := X[:, itemset].all(axis=1).sum()) >= min_count}

    def is_kept(itemset, count):
        above = [frequent[other] for other in frequent if set(other) > set(itemset)]
        return {"all": True, "closed": count not in above, "maximal": not above}[kind] and len(itemset) <= (
            max_len or 7
        )

    found = reference.apriori(X, min_count=min_count, max_len=max_len, kind=kind)
    assert list(found.items()) == [pair for pair in frequent.items() if is_kept(*pair)]


@pytest.mark.parametrize("max_len", [None, 2])
def test_itemsets_and_their_order_are_those_of_mlxtend(max_len):
    X = patterned(300, 14)
    frame = peer.apriori(pd.DataFrame(X), 0.1, max_len=max_len)
    assert list(expected_counts(X, min_support=0.1, max_len=max_len).items()) == [*counts_in_frame(frame, 300).items()]


def test_maximal_itemsets_are_those_of_mlxtend():
    X = patterned(300, 14)
    assert expected_counts(X, min_support=0.1, kind="maximal") == counts_in_frame(peer.fpmax(pd.DataFrame(X), 0.1), 300)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # mlxtend's certainty, where a side is everywhere
@pytest.mark.parametrize("metric", MEASURES)
def test_rules_are_those_of_mlxtend(metric):
    X = np.column_stack([patterned(80, 5), np.ones(80, bool)])
    threshold = clear_threshold(expected_rules(X, 8), metric)
    frame = peer.association_rules(peer.apriori(pd.DataFrame(X), 0.1), metric=metric, min_threshold=threshold)
    assert list(frame.columns[2:]) == MEASURES
    assert len(frame) > 0
    assert_rules(frame, expected_rules(X, 8, metric, threshold), 80)


def test_thresholds_are_inclusive():
    assert len(reference.apriori([[1, 1, 0]] * 7 + [[0, 0, 1]] * 93, 0.07)) == 4
    counts = reference.apriori([[1, 1]] * 3 + [[1, 0], [0, 0]], min_count=1)
    assert ((0,), (1,)) in reference.association_rules(counts, 5, "confidence", 0.75)

"""The functions that take mlxtend's place, against mlxtend and the reference."""

import inspect

import numpy as np
import pandas as pd
import pytest
from baskets import (
    MEASURES,
    assert_rules,
    clear_threshold,
    counts_in_frame,
    expected_counts,
    expected_rules,
    names_of,
    one_hot,
    patterned,
)
from hypothesis import given
from hypothesis import strategies as st
from mlxtend import frequent_patterns as peer
from pandas.testing import assert_frame_equal

from fastml import frequent_patterns as ours
from fastml.frequent_patterns import apriori, association_rules, fpgrowth, fpmax

each_miner = pytest.mark.parametrize("mine", [apriori, fpgrowth, fpmax])
N = 210
X = patterned(N, 8, seed=2)
NAMES = names_of(X)[::-1]  # so that the order of columns is not that of their names
TABLE = pd.DataFrame(X, columns=NAMES)


def rules_of(metric="confidence", threshold=0.8):
    return expected_rules(X, 21, metric, threshold, NAMES)


@pytest.fixture
def itemsets():
    return peer.apriori(TABLE, 0.1, use_colnames=True)


@pytest.mark.parametrize("name", ["apriori", "fpgrowth", "fpmax", "association_rules"])
def test_parameters_are_those_of_mlxtend_and_then_a_cap(name):
    *shared, cap = inspect.signature(getattr(ours, name)).parameters.values()
    theirs = inspect.signature(getattr(peer, name)).parameters
    assert [parameter.name for parameter in shared] == list(theirs)
    for parameter in shared:
        default = list(parameter.default) if isinstance(parameter.default, tuple) else parameter.default
        assert default == (None if parameter.name == "n_jobs" else theirs[parameter.name].default)
    assert (cap.name, cap.kind) == ("max_rules" if name == "association_rules" else "max_itemsets", cap.KEYWORD_ONLY)


@pytest.mark.parametrize("mine", [apriori, fpgrowth])
@pytest.mark.parametrize("options", [{}, {"use_colnames": True}, {"max_len": 2}], ids=str)
def test_the_frame_is_that_of_mlxtends_apriori(mine, options):
    assert_frame_equal(mine(TABLE, 0.1, **options), peer.apriori(TABLE, 0.1, **options), check_exact=True)


def test_fpmax_finds_what_mlxtend_does():
    found, expected = (function(TABLE, 0.1, use_colnames=True) for function in (fpmax, peer.fpmax))
    assert counts_in_frame(found, N) == counts_in_frame(expected, N)


@each_miner
@given(one_hot(), st.sampled_from([0.05, 0.2, 0.5, 1.0]), st.none() | st.integers(1, 4))
def test_small_frames_in_order(mine, X, support, max_len):
    found = mine(pd.DataFrame(X, columns=names_of(X)), support, max_len=max_len)
    expected = expected_counts(X, min_support=support, max_len=max_len, kind="maximal" if mine is fpmax else "all")
    assert list(found.columns) == ["support", "itemsets"]
    assert list(counts_in_frame(found, len(X)).items()) == list(expected.items())


@each_miner
@pytest.mark.parametrize("dtype", [int, float, pd.SparseDtype(bool, False)], ids=str)
def test_other_dtypes_and_integer_column_names(mine, dtype):
    table = pd.DataFrame(X, columns=range(17, 9, -1))
    for use_colnames in (False, True):
        found = mine(table.astype(dtype), 0.1, use_colnames=use_colnames)
        assert_frame_equal(found, mine(table, 0.1, use_colnames=use_colnames))
        assert set().union(*found["itemsets"]) <= set(table.columns if use_colnames else range(8))


def test_hints_change_nothing():
    assert_frame_equal(apriori(TABLE, 0.1, low_memory=True, n_jobs=1, verbose=1), apriori(TABLE, 0.1))


@pytest.mark.parametrize(("mine", "size"), [(apriori, 4), (fpgrowth, 4), (fpmax, 2)])
def test_seven_baskets_in_a_hundred_meet_a_support_of_seven_percent(mine, size):
    assert len(mine(pd.DataFrame([[True, True, False]] * 7 + [[False, False, True]] * 93), 0.07)) == size


@each_miner
def test_errors_of_the_miners(mine):
    with pytest.raises(ValueError, match="min_support"):
        mine(TABLE, 0)
    with pytest.raises(ValueError, match="quince"):
        mine(TABLE.assign(quince=2))
    with pytest.raises(MemoryError, match="max_itemsets"):
        mine(TABLE, 0.1, max_itemsets=2)


@pytest.mark.parametrize("mine", [fpgrowth, fpmax])
def test_null_values_is_refused_only_where_values_are_missing(mine):
    assert_frame_equal(mine(TABLE, 0.1, null_values=True), mine(TABLE, 0.1))
    with pytest.raises((ValueError, NotImplementedError), match="null_values"):
        mine(TABLE.assign(quince=np.nan), 0.1, null_values=True)


def test_null_values_in_rules(itemsets):
    assert_rules(association_rules(itemsets, N, TABLE, null_values=True), rules_of(), N)
    with pytest.raises((ValueError, NotImplementedError), match="null_values"):
        association_rules(itemsets, N, TABLE.assign(quince=np.nan), null_values=True)


@pytest.mark.parametrize("metric", MEASURES)
def test_rules_are_those_of_mlxtend_and_of_the_reference(itemsets, metric):
    threshold = clear_threshold(rules_of("support", 0), metric)
    found, theirs = (
        module.association_rules(itemsets, metric=metric, min_threshold=threshold) for module in (ours, peer)
    )
    assert found.dtypes.to_dict() == theirs.dtypes.to_dict()
    assert list(found.columns) == list(theirs.columns)
    assert list(found.index) == list(theirs.index)
    assert_rules(found, theirs.set_index(["antecedents", "consequents"]).to_dict("index"), N)
    assert_rules(found, rules_of(metric, threshold), N)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fpgrowth(TABLE, 0.1, use_colnames=True),
        lambda: ours.frequent_itemsets(TABLE, 0.1).to_pandas(),
        lambda: peer.fpgrowth(TABLE, 0.1, use_colnames=True),
        lambda: apriori(TABLE, 0.1, use_colnames=True).sample(frac=1, random_state=0),
        lambda: apriori(TABLE, 0.02, use_colnames=True).query("support >= 0.1"),
        lambda: apriori(TABLE, 0.1, use_colnames=True).assign(length=1)[["length", "itemsets", "support"]],
    ],
    ids=["ours", "to_pandas", "mlxtend", "shuffled", "filtered", "more columns"],
)
@pytest.mark.parametrize("num_itemsets", [1, N])
def test_rules_from_any_frame_of_itemsets(make, num_itemsets):
    frame = make()
    before = frame.copy()
    assert_rules(association_rules(frame, num_itemsets), rules_of(), N)
    assert_frame_equal(frame, before)


@pytest.mark.parametrize("mine", [apriori, peer.apriori])
def test_three_baskets_in_four_meet_a_confidence_of_three_quarters(mine):
    table = pd.DataFrame([[True, True]] * 3 + [[True, False], [False, False]], columns=["a", "b"])
    rules = association_rules(mine(table, 0.1, use_colnames=True), min_threshold=0.75)
    assert dict(zip(rules["antecedents"], rules["confidence"], strict=True)) == {
        frozenset("a"): 0.75,
        frozenset("b"): 1,
    }


@given(st.integers(10, 10**7), st.data())
def test_the_counts_are_recovered_from_supports_alone(n, data):
    both, left, right = sorted(data.draw(st.lists(st.integers(1, n), min_size=3, max_size=3)))
    frame = pd.DataFrame({"support": np.array([left, right, both]) / n, "itemsets": map(frozenset, ["a", "b", "ab"])})
    for threshold, kept in [(both / left, True), (np.nextafter(both / left, 2), False)]:
        if threshold <= 1:
            assert (frozenset("a") in set(association_rules(frame, min_threshold=threshold)["antecedents"])) == kept


def test_supports_that_are_not_ratios_of_counts():
    supports = [np.pi / 4, np.e / 4, 1 / np.pi]
    frame = pd.DataFrame({"support": supports, "itemsets": map(frozenset, ["a", "b", "ab"])})
    theirs = peer.association_rules(frame, min_threshold=0.1).set_index(["antecedents", "consequents"])
    assert_rules(association_rules(frame, min_threshold=0.1), theirs.to_dict("index"), 10**6)


def test_return_metrics_chooses_and_orders_the_columns(itemsets):
    found = association_rules(itemsets, return_metrics=["lift", "support"])
    assert list(found.columns) == ["antecedents", "consequents", "lift", "support"]
    assert_rules(found, rules_of(), N, ["lift", "support"])


def test_absent_subsets_need_support_only():
    maximal = fpmax(TABLE, 0.1, use_colnames=True)
    with pytest.raises(KeyError, match="support_only"):
        association_rules(maximal)
    options = {"support_only": True, "min_threshold": maximal["support"].median()}
    found, theirs = association_rules(maximal, **options), peer.association_rules(maximal, **options)
    assert list(found.columns) == list(theirs.columns)
    assert_rules(found, theirs.set_index(["antecedents", "consequents"]).to_dict("index"), N, ["support"])
    assert found[MEASURES].drop(columns="support").isna().all(axis=None)


def test_no_rule_gives_an_empty_frame_with_every_column(itemsets):
    found = association_rules(itemsets, metric="lift", min_threshold=1000)
    assert (len(found), list(found.columns)) == (0, ["antecedents", "consequents", *MEASURES])


def test_errors_of_the_rules(itemsets):
    with pytest.raises(ValueError, match="empty"):
        association_rules(itemsets[:0])
    with pytest.raises(ValueError, match="support"):
        association_rules(itemsets[["itemsets"]])
    with pytest.raises(ValueError, match="interest"):
        association_rules(itemsets, metric="interest")
    with pytest.raises(MemoryError, match="max_rules"):
        association_rules(itemsets, max_rules=2)


def test_columns_named_nan_or_twice_and_no_rows():
    frame = pd.DataFrame([[True, False, True], [False, True, True]], columns=[1.0, 1.0, np.nan])
    found = apriori(frame, 0.5, max_len=2.0)
    assert found.itemsets.tolist() == [{0}, {1}, {2}, {0, 2}, {1, 2}]
    assert fpgrowth(frame[:0]).shape == (0, 2)

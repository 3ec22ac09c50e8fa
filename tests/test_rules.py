"""`Itemsets.rules` against the reference, the limits on its search, and recommendations."""

from functools import cache

import numpy as np
import pytest
from baskets import (
    EPS,
    MEASURES,
    SHOP,
    as_lists,
    assert_rules,
    clear_threshold,
    expected_rules,
    names_of,
    one_hot,
    patterned,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml.frequent_patterns import frequent_itemsets

each_metric = pytest.mark.parametrize("metric", MEASURES)
N, LEAST = 600, 130
X = patterned(N, 12, seed=1)
X[:, 0], X[:, 11] = True, X[:, 5]  # for the measures that divide by zero
BOUND = 8 * N * EPS


@cache
def every_rule():
    return expected_rules(X, LEAST, names=names_of(X))


def passing(metric, threshold, keeps=lambda antecedent, consequent: True):
    rules = {rule: values for rule, values in every_rule().items() if values[metric] >= threshold and keeps(*rule)}
    assert rules
    return rules


@pytest.fixture(scope="module")
def itemsets():
    return frequent_itemsets(as_lists(X), min_count=LEAST)


@given(one_hot(max_items=6), st.integers(1, 6), st.sampled_from([0.0, 0.25, 1 / 3, 0.5, 0.6, 0.75, 0.8, 1.0]))
def test_small_baskets_with_confidences_on_the_threshold(X, min_count, threshold):
    min_count = min(min_count, len(X))
    rules = frequent_itemsets(X, min_count=min_count).rules(min_threshold=threshold)
    assert_rules(rules.to_pandas(), expected_rules(X, min_count, "confidence", threshold), len(X))


@each_metric
@pytest.mark.parametrize("share", [0.1, 0.8])
def test_each_measure_as_the_metric(itemsets, metric, share):
    threshold = clear_threshold(every_rule(), metric, share)
    assert_rules(itemsets.rules(metric, threshold).to_pandas(), passing(metric, threshold), N)


@each_metric
def test_a_reported_value_as_the_threshold_keeps_its_rule(itemsets, metric):
    values = itemsets.rules("support", 0)[metric]
    finite = np.sort(values[np.isfinite(values)])
    for threshold in finite[np.linspace(0, len(finite) - 1, 12).astype(int)]:
        assert len(itemsets.rules(metric, threshold)) == np.sum(values >= threshold)


def test_three_baskets_in_four_meet_a_confidence_of_three_quarters():
    rules = frequent_itemsets([["a", "b"]] * 3 + [["a"], []], min_count=1).rules(min_threshold=0.75)
    assert {(rule.antecedent, rule.confidence) for rule in rules} == {(frozenset("a"), 0.75), (frozenset("b"), 1.0)}


def test_products_of_counts_beyond_32_bits():
    X = patterned(150_000, 4)
    assert_rules(frequent_itemsets(X, min_count=1).rules("support", 0).to_pandas(), expected_rules(X, 1), len(X))


def test_the_views_of_the_rules_agree(itemsets):
    rules = itemsets.rules()
    pandas, polars = rules.to_pandas(), rules.to_polars()
    assert_rules(pandas, passing("confidence", 0.8), N)
    assert list(pandas.columns) == polars.columns == ["antecedents", "consequents", *MEASURES]
    for name in MEASURES:
        assert_array_equal(rules[name], pandas[name])
        assert_array_equal(rules[name], polars[name])
    for name in ("antecedents", "consequents"):
        assert list(map(frozenset, polars[name].to_list())) == list(pandas[name])
    shown = pandas[["antecedents", "consequents", "support", "confidence", "lift"]]
    assert list(rules) == list(shown.itertuples(index=False, name=None))
    assert next(iter(rules))._fields == ("antecedent", "consequent", "support", "confidence", "lift")
    assert len(rules) == len(pandas) > 500
    assert len(repr(rules)) < 3000


@pytest.mark.parametrize("metric", ["confidence", "lift"])
@pytest.mark.parametrize("longest", [None, 1, 2])
@pytest.mark.parametrize("consequents", [None, "item 3", ["item 3", "item 5", "item 11"], {"item 0", "item 7"}])
def test_limits_on_the_consequent(itemsets, metric, longest, consequents):
    allowed = {consequents} if isinstance(consequents, str) else set(consequents or names_of(X))
    threshold = clear_threshold(every_rule(), metric, 0.8)
    rules = itemsets.rules(metric, threshold, consequents=consequents, max_consequent_len=longest)
    expected = passing(metric, threshold, lambda _, right: right <= allowed and len(right) <= (longest or 12))
    assert_rules(rules.to_pandas(), expected, N, ["confidence", "lift"])


def test_the_item_zero_is_a_consequent_like_any_other():
    assert {rule.consequent for rule in frequent_itemsets(X, 0.2).rules(consequents=0)} == {frozenset([0])}


@each_metric
@pytest.mark.parametrize("top_k", [1, 40, 10**6])
def test_top_k_is_the_head_of_the_sorted_rules(itemsets, metric, top_k):
    threshold = clear_threshold(every_rule(), metric)
    every, best = itemsets.rules(metric, threshold), itemsets.rules(metric, threshold, top_k=top_k)
    head = np.lexsort((-every["support"], -every[metric]))[:top_k]
    assert_array_equal(best[metric], every[metric][head])
    assert_array_equal(best["support"], every["support"][head])
    if top_k < 100:
        frame = best.to_pandas()
        sides = zip(frame["antecedents"], frame["consequents"], strict=True)
        assert_rules(frame, {rule: every_rule()[rule] for rule in sides}, N)


@pytest.mark.parametrize("options", [{}, {"top_k": 25}, {"metric": "lift", "min_threshold": 1.5}], ids=str)
def test_one_thread_gives_the_rules_of_many_in_the_same_order(options):
    itemsets = frequent_itemsets(patterned(2000, 14), 0.08)
    assert list(itemsets.rules(n_jobs=1, **options)) == list(itemsets.rules(n_jobs=-1, **options)) != []


def test_rules_of_filtered_and_of_short_itemsets(itemsets):
    chosen = itemsets.filter(min_size=3, max_size=4, containing="item 3")
    expected = passing("confidence", 0.8, lambda left, right: len(left | right) in (3, 4) and "item 3" in left | right)
    assert_rules(chosen.rules().to_pandas(), expected, N)
    short = frequent_itemsets(as_lists(X), min_count=LEAST, max_len=3)
    assert_rules(short.rules().to_pandas(), passing("confidence", 0.8, lambda left, right: len(left | right) <= 3), N)


@pytest.mark.parametrize("baskets", [[["a"], ["b"], ["c"]], [["a"], ["a"]], [["a", "b"], ["a"], ["b"], ["a", "b"]]])
@pytest.mark.parametrize("top_k", [None, 3])
def test_no_rules(baskets, top_k):
    rules = frequent_itemsets(baskets).rules(top_k=top_k)
    assert list(rules) == rules.recommend(["a"]) == rules["lift"].tolist() == []
    assert rules.to_pandas().shape == rules.to_polars().shape == (0, 14)
    assert "0" in repr(rules)


@pytest.mark.parametrize("kind", ["closed", "maximal"])
def test_rules_need_all_the_itemsets(kind):
    with pytest.raises(ValueError, match="kind"):
        frequent_itemsets(SHOP, kind=kind).rules()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("metric", "interest"),
        ("min_threshold", np.nan),
        ("min_threshold", "high"),
        ("top_k", 0),
        ("max_consequent_len", 0),
    ],
)
def test_a_bad_parameter_is_named(itemsets, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        itemsets.rules(**{name: value})


def test_an_unknown_measure_is_named(itemsets):
    with pytest.raises((KeyError, ValueError), match="interest"):
        itemsets.rules()["interest"]


def test_the_cap_admits_exactly_as_many_rules_and_top_k_stays_under_it(itemsets):
    size = len(passing("confidence", 0.8))
    assert len(itemsets.rules(max_rules=size)) == size
    with pytest.raises(MemoryError) as caught:
        itemsets.rules(max_rules=size - 1)
    assert all(name in str(caught.value) for name in ("min_threshold", "top_k", "max_rules"))
    assert len(itemsets.rules(top_k=10, max_rules=10)) == 10


def test_billions_of_rules_stop_at_the_cap_and_single_consequents_do_not_visit_them():
    itemsets = frequent_itemsets([range(20)])
    with pytest.raises(MemoryError, match="max_rules"):
        itemsets.rules(max_rules=100_000)
    assert len(itemsets.rules(consequents=7)) == 2**19 - 1


@pytest.mark.parametrize(("own", "asked"), [("confidence", None), ("lift", None), ("confidence", "leverage")])
@pytest.mark.parametrize("columns", [[], [3], [1, 5], [0, 2, 4, 7], range(12)], ids=str)
def test_recommend(itemsets, own, asked, columns):
    basket, threshold = {f"item {column}" for column in columns}, clear_threshold(every_rule(), own, 0.9)
    best = {}
    for (antecedent, consequent), values in passing(own, threshold).items():
        for item in consequent - basket if antecedent <= basket else ():
            best[item] = max(best.get(item, -np.inf), values[asked or own])
    rules = itemsets.rules(own, threshold)
    found = rules.recommend([*basket, "unknown", *basket], top_k=100, metric=asked)
    assert sorted(item for item, _ in found) == sorted(best)
    assert_allclose([value for _, value in found], [best[item] for item, _ in found], rtol=BOUND, atol=BOUND)
    assert found == sorted(found, key=lambda pair: -pair[1])
    assert rules.recommend(basket, metric=asked) == found[:5]


def test_recommend_refuses_text_as_a_basket(itemsets):
    with pytest.raises(TypeError, match="basket"):
        itemsets.rules().recommend("item 3")

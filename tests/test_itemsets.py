"""`frequent_itemsets` against the reference, its result, and its limits."""

import pickle
import signal
import sys
import threading
from functools import cache

import numpy as np
import pytest
from baskets import KINDS, SHOP, as_lists, counts_of, expected_counts, names_of, one_hot, patterned
from hypothesis import given
from hypothesis import strategies as st
from processes import finish, run_python, start_python
from scipy import sparse

from fastml.frequent_patterns import frequent_itemsets

each_kind = pytest.mark.parametrize("kind", KINDS)


def zipf(n_baskets, n_items, rng):
    return rng.random((n_baskets, n_items)) < rng.permutation(0.9 / np.arange(1, n_items + 1))


def with_one_long_basket(rng):
    X = zipf(1500, 3000, rng)
    X[700] = True
    return X


def with_runs(rng):
    """Sorted baskets, so that an item fills some stretches of them and is absent from others."""
    X = patterned(5000, 20)
    return X[np.lexsort(X.T)]


# Name: the matrix, from a generator, and the least count.
SHAPES = {
    "dense": (lambda rng: rng.random((3000, 13)) < 0.8, 450),
    "dense with many items": (lambda rng: rng.random((700, 140)) < 0.4, 128),
    "sparse": (lambda rng: rng.random((6000, 200)) < 0.02, 4),
    "sparse with long patterns": (lambda rng: patterned(4000, 300), 14),
    "zipf": (lambda rng: zipf(8000, 1000, rng), 25),
    "long": (lambda rng: patterned(70_000, 12), 5000),
    "items in every basket": (lambda rng: np.insert(patterned(1000, 14), [0, 5, 14], True, axis=1), 100),
    "duplicate columns": (lambda rng: patterned(1000, 8)[:, [0, 1, 2, 0, 3, 4, 1, 5, 6, 0, 7, 7]], 40),
    "duplicate baskets": (lambda rng: patterned(12, 16)[rng.integers(12, size=3000)], 240),
    "one very long basket": (with_one_long_basket, 9),
    "mostly empty baskets": (lambda rng: patterned(5000, 12) & (rng.random((5000, 1)) < 0.02), 3),
    "sorted baskets": (with_runs, 150),
    "few baskets": (lambda rng: rng.random((9, 70)) < 0.25, 3),
}


@cache
def shaped(name):
    make, min_count = SHAPES[name]
    X = make(np.random.default_rng(0))
    return X, as_lists(X), min_count


@each_kind
@given(one_hot(), st.integers(1, 12), st.none() | st.integers(1, 5))
def test_small_baskets(kind, X, min_count, max_len):
    options = {"min_count": min(min_count, len(X)), "max_len": max_len, "kind": kind}
    assert counts_of(frequent_itemsets(X, **options)) == expected_counts(X, **options)
    assert counts_of(frequent_itemsets(as_lists(X), **options)) == expected_counts(X, names_of(X), **options)


@each_kind
@pytest.mark.parametrize("name", SHAPES)
def test_larger_baskets(name, kind):
    X, baskets, min_count = shaped(name)
    expected = expected_counts(X, names_of(X), min_count=min_count, kind=kind)
    assert max(map(len, expected)) > 1
    for max_len in (None, 1, 2, 3, 5):
        found = frequent_itemsets(baskets, min_count=min_count, max_len=max_len, kind=kind)
        assert counts_of(found) == {key: count for key, count in expected.items() if len(key) <= (max_len or len(key))}


@each_kind
@pytest.mark.parametrize("n_baskets", [1, 2, 63, 64, 65, 127, 128, 129, 511, 512, 513, 1025])
def test_the_last_basket_counts_wherever_a_word_or_a_vector_ends(n_baskets, kind):
    X = patterned(n_baskets, 9, seed=n_baskets)
    X[-1] = True
    options = {"min_count": 1 + n_baskets // 20, "kind": kind}
    assert counts_of(frequent_itemsets(X, **options)) == expected_counts(X, **options)


@pytest.mark.parametrize("kind", ["closed", "maximal"])
@pytest.mark.parametrize("width", [63, 64, 65, 300])
def test_long_itemsets_are_found_without_their_subsets(kind, width):
    shared = frozenset(range(width))
    first, second = shared | {-1}, shared | {-2}
    found = frequent_itemsets([first, second, second, [-3]], min_count=1, kind=kind)
    maximal = {first: 1, second: 2, frozenset([-3]): 1}
    assert counts_of(found) == (maximal if kind == "maximal" else maximal | {shared: 3})


def test_more_frequent_items_than_16_bits_can_number():
    pairs = [[item, item + 35_000] for item in range(35_000)]
    found = frequent_itemsets([*pairs, *pairs, [0, 1]], min_count=2, kind="maximal")
    assert counts_of(found) == dict.fromkeys(map(frozenset, pairs), 2)


def test_seven_baskets_in_a_hundred_meet_a_support_of_seven_percent():
    found = frequent_itemsets([["a", "b"]] * 7 + [["c"]] * 93, 0.07)
    assert dict(found) == {frozenset("a"): 0.07, frozenset("b"): 0.07, frozenset("ab"): 0.07, frozenset("c"): 0.93}


@pytest.mark.parametrize("n", [3, 49, 100])
def test_a_support_is_met_by_its_own_count_and_by_no_smaller_one(n):
    X = np.tri(n, dtype=bool)  # column j is in n - j baskets
    for count in range(1, n):
        assert len(frequent_itemsets(X, count / n, max_len=1)) == n - count + 1
        assert len(frequent_itemsets(X, np.nextafter(count / n, 1), max_len=1)) == n - count


def test_the_default_support_is_a_half_and_one_means_every_basket():
    assert counts_of(frequent_itemsets(SHOP)) == counts_of(frequent_itemsets(SHOP, min_count=3))
    assert dict(frequent_itemsets([["a", "b"], ["a"]], 1)) == {frozenset("a"): 1.0}


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ({"min_support": 0.5, "min_count": 2}, "min_count"),
        ({"min_support": 3}, "min_count"),
        *[({"min_support": value}, "min_support") for value in (0, -0.1, 1.5, np.nan, "0.5")],
        *[({"min_count": value}, "min_count") for value in (0, -1, 0.5)],
        *[({"max_len": value}, "max_len") for value in (0, -1, 1.5)],
        ({"kind": "largest"}, "kind"),
        ({"max_itemsets": -1}, "max_itemsets"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options, mention):
    with pytest.raises((ValueError, TypeError), match=mention):
        frequent_itemsets(SHOP, **options)


@each_kind
@pytest.mark.parametrize("name", ["dense", "zipf", "duplicate columns", "long"])
def test_the_order_depends_on_neither_threads_nor_the_order_of_baskets(name, kind, rng):
    _, baskets, min_count = shaped(name)
    expected = list(frequent_itemsets(baskets, min_count=min_count, kind=kind, n_jobs=1))
    assert list(frequent_itemsets(baskets, min_count=min_count, kind=kind, n_jobs=-1)) == expected
    shuffled = [baskets[row][::-1] for row in rng.permutation(len(baskets))]
    assert list(frequent_itemsets(shuffled, min_count=min_count, kind=kind)) == expected


def test_the_order_does_not_depend_on_the_hash_seed_and_nothing_heavy_is_imported():
    code = """
        import sys
        from fastml.frequent_patterns import frequent_itemsets
        for baskets in [[set("abcde"), set("cdefg")], [{"a", "b", 1, (2, "c")}, {"d", "e", 1, b"f"}]]:
            print([sorted(map(repr, itemset)) for itemset, _ in frequent_itemsets(baskets)])
        assert not {"sklearn", "pandas"} & set(sys.modules)
    """
    assert run_python(code, PYTHONHASHSEED=1) == run_python(code, PYTHONHASHSEED=2)


def test_frames_of_the_result():
    found = frequent_itemsets(SHOP, min_count=1)
    pandas, polars = found.to_pandas(), found.to_polars()
    assert list(pandas.columns) == polars.columns == ["support", "itemsets"]
    assert list(zip(pandas["itemsets"], pandas["support"], strict=True)) == list(found)
    assert {type(itemset) for itemset in pandas["itemsets"]} == {frozenset}
    assert [(frozenset(items), support) for support, items in polars.iter_rows()] == list(found)


@each_kind
@pytest.mark.parametrize("baskets", [[["a"], ["b"], ["c"]], [[], []], np.zeros((3, 2), bool), sparse.csr_array((3, 2))])
def test_no_frequent_item_gives_an_empty_result(baskets, kind):
    found = frequent_itemsets(baskets, kind=kind)
    assert counts_of(found) == counts_of(found.filter(min_size=2)) == {}
    assert found.to_pandas().shape == found.to_polars().shape == (0, 2)
    assert "0" in repr(found)


@pytest.mark.parametrize(
    ("options", "keeps"),
    [
        ({}, lambda itemset: True),
        ({"min_size": 3}, lambda itemset: len(itemset) >= 3),
        ({"min_size": 2, "max_size": 3}, lambda itemset: 2 <= len(itemset) <= 3),
        ({"min_size": 50}, lambda itemset: False),
        ({"containing": "item 3"}, lambda itemset: "item 3" in itemset),
        ({"containing": ["item 3", "item 1"]}, lambda itemset: {"item 1", "item 3"} <= itemset),
        ({"containing": {"item 3"}, "max_size": 2}, lambda itemset: "item 3" in itemset and len(itemset) <= 2),
        ({"containing": ["item 3", "unknown"]}, lambda itemset: False),
    ],
)
def test_filter(options, keeps):
    found = frequent_itemsets(as_lists(patterned(200, 10)), 0.05)
    before = counts_of(found)
    assert list(counts_of(found.filter(**options)).items()) == [pair for pair in before.items() if keeps(pair[0])]
    assert counts_of(found) == before


def test_filters_chain_and_the_item_zero_is_an_item():
    found = frequent_itemsets(patterned(200, 10), 0.05)
    expected = [pair for pair in found if {0, 4} <= pair[0]]
    assert list(found.filter(containing=0).filter(containing=4)) == expected != []


def test_a_result_pickles_and_has_a_short_repr():
    found = frequent_itemsets(as_lists(patterned(200, 12)), min_count=1)
    copy = pickle.loads(pickle.dumps(found))
    assert (list(copy), copy.n_baskets) == (list(found), 200)
    assert list(copy.rules(top_k=20)) == list(found.rules(top_k=20))
    assert len(found) > 1000
    assert len(repr(found)) < 2000


def test_verbose_shows_progress_and_changes_nothing(capsys):
    quiet = list(frequent_itemsets(SHOP, min_count=1))
    assert capsys.readouterr() == ("", "")
    assert list(frequent_itemsets(SHOP, min_count=1, verbose=True)) == quiet
    assert any(capsys.readouterr())


@each_kind
@pytest.mark.parametrize("max_len", [None, 4])
def test_the_cap_admits_exactly_as_many_itemsets(kind, max_len):
    X, options = patterned(500, 14), {"min_count": 10, "kind": kind, "max_len": max_len}
    size = len(expected_counts(X, **options))
    assert len(frequent_itemsets(X, max_itemsets=size, **options)) == size
    with pytest.raises(MemoryError) as caught:
        frequent_itemsets(X, max_itemsets=size - 1, **options)
    assert all(name in str(caught.value) for name in ("min_support", "max_len", "kind", "max_itemsets"))


def test_one_basket_of_a_hundred_items():
    baskets = [range(100)]
    with pytest.raises(MemoryError, match="max_itemsets"):
        frequent_itemsets(baskets, min_count=1, max_itemsets=100_000)
    assert len(frequent_itemsets(baskets, min_count=1, max_len=2)) == 100 + 4950
    assert dict(frequent_itemsets(baskets, min_count=1, kind="closed")) == {frozenset(range(100)): 1.0}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped memory against RLIMIT_DATA")
def test_a_support_that_is_too_low_stops_at_the_default_cap_within_a_memory_limit():
    output = run_python("""
        import resource, numpy as np, psutil
        from fastml.frequent_patterns import frequent_itemsets
        X = np.random.default_rng(0).random((300, 60)) < 0.8
        before = len(frequent_itemsets(X, 0.5))
        limit = psutil.Process().memory_info().data + 2 * 2**30
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        for baskets in (X, [range(100)], [range(50_000)]):
            try:
                frequent_itemsets(baskets, min_count=1)
            except MemoryError as error:
                print("max_itemsets" in str(error))
        print(len(frequent_itemsets(X, 0.5)) == before)
    """)
    assert output.split() == ["True"] * 4


@pytest.mark.parametrize("kind", ["closed", "maximal"])
def test_ctrl_c_stops_a_search_that_would_take_hours(kind):
    process = start_python(f"""
        import signal, numpy as np
        from fastml.frequent_patterns import frequent_itemsets
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((100_000, 200)) < 0.7
        frequent_itemsets(X[:2000, :30], 0.2, kind="{kind}")
        try:
            print("mining", flush=True)
            frequent_itemsets(X, 0.01, kind="{kind}")
        except KeyboardInterrupt:
            print("stopped", len(frequent_itemsets([["a", "b"]])))
    """)
    assert process.stdout.readline() == "mining\n"
    threading.Timer(0.5, process.send_signal, [signal.SIGINT]).start()
    assert finish(process) == "stopped 3"

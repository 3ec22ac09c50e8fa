"""The forms in which baskets arrive, and the errors for those that are ambiguous."""

import copy
import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from baskets import SHOP, as_lists, counts_of, expected_counts, names_of, patterned
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml.frequent_patterns import frequent_itemsets

X = patterned(150, 11) & (np.arange(150) % 7 != 2)[:, None]  # with empty baskets, the last among them
NAMES, LISTS = names_of(X), as_lists(X)
NUMBERS = [np.flatnonzero(row).tolist() for row in X]
COLUMNS = dict(zip(NAMES, np.ascontiguousarray(X.T), strict=True))
PADDED = [basket + [None] * (11 - len(basket)) for basket in LISTS]
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def with_stored_zeros():
    matrix = sparse.csr_array(np.ones(X.shape))
    matrix.data[:] = X.ravel()
    return matrix


def with_unsorted_indices():
    matrix = sparse.csr_array(X[:, ::-1])
    return sparse.csr_array((matrix.data, 10 - matrix.indices, matrix.indptr), X.shape)


NAMED_FORMS = {
    "lists": lambda: LISTS,
    "tuples": lambda: tuple(map(tuple, LISTS)),
    "sets": lambda: list(map(set, LISTS)),
    "generators": lambda: ((item for item in basket) for basket in LISTS),
    "mixed containers": lambda: [(list, frozenset, iter, np.array)[i % 4](basket) for i, basket in enumerate(LISTS)],
    "repeated items": lambda: [basket + basket[::-1] for basket in LISTS],
    "dict": lambda: {f"order {i}": basket for i, basket in enumerate(LISTS)},
    "dict values": lambda: dict(enumerate(LISTS)).values(),
    "missing items": lambda: [[None, *basket, float("nan"), np.float32("nan"), pd.NA] for basket in LISTS],
    "missing baskets": lambda: [basket or (None, np.nan)[i % 2] for i, basket in enumerate(LISTS)],
    "pandas series": lambda: pd.Series(LISTS, index=np.arange(150)[::-1]),
    "pandas split text": lambda: pd.Series([",".join(basket) or None for basket in LISTS]).str.split(","),
    "polars series": lambda: pl.Series([basket or None for basket in LISTS]),
    "array of lists": lambda: np.array(LISTS, dtype=object),
    "padded array": lambda: np.array(PADDED, dtype=object),
    "pandas bool": lambda: pd.DataFrame(COLUMNS),
    "pandas float": lambda: pd.DataFrame(COLUMNS).astype(float),
    "pandas mixed": lambda: pd.DataFrame(COLUMNS).astype({"item 1": "uint8", "item 2": "float32", "item 3": "Int64"}),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).astype("boolean"),
    "pandas arrow": lambda: pd.DataFrame(COLUMNS).astype("bool[pyarrow]"),
    "pandas sparse": lambda: pd.DataFrame(COLUMNS).astype(pd.SparseDtype(bool, False)),
    "pandas sparse, filled with ones": lambda: pd.DataFrame(COLUMNS).astype(int).astype(pd.SparseDtype(int, 1)),
    "pandas partly sparse": lambda: pd.DataFrame(COLUMNS).astype({"item 4": pd.SparseDtype(bool, False)}),
    "polars bool": lambda: pl.DataFrame(COLUMNS),
    "polars integers": lambda: pl.DataFrame(COLUMNS).cast(pl.UInt8),
    "arrow in chunks": lambda: pa.concat_tables([pa.table(COLUMNS)[:13], pa.table(COLUMNS)[13:]]),
}
NUMBERED_FORMS = {
    "lists": lambda: NUMBERS,
    "arrays": lambda: [np.flatnonzero(row) for row in X],
    "polars series": lambda: pl.Series(NUMBERS),
    "bool": lambda: X,
    **{dtype: lambda dtype=dtype: X.astype(dtype) for dtype in ("u1", "i8", ">i4", "f2", "f4", "f8")},
    "fortran": lambda: np.asfortranarray(X),
    "strided": lambda: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": lambda: read_only(X),
    **{
        form: lambda form=form: sparse.csr_array(X).asformat(form)
        for form in ("csr", "csc", "coo", "lil", "dok", "bsr")
    },
    "csr matrix of floats": lambda: sparse.csr_matrix(X, dtype=float),
    "stored zeros": with_stored_zeros,
    "unsorted indices": with_unsorted_indices,
    "pandas": lambda: pd.DataFrame(X),
}


def mined(baskets, **options):
    return counts_of(frequent_itemsets(baskets, min_count=1, **options))


@pytest.mark.parametrize(
    ("make", "names"),
    [pytest.param(make, NAMES, id=f"named {name}") for name, make in NAMED_FORMS.items()]
    + [pytest.param(make, None, id=f"numbered {name}") for name, make in NUMBERED_FORMS.items()],
)
def test_every_form_gives_the_same_itemsets(make, names):
    found = frequent_itemsets(make(), 0.1)
    assert found.n_baskets == 150
    assert counts_of(found) == expected_counts(X, names, min_support=0.1)


@pytest.mark.parametrize(
    "items",
    [
        [-5, -1, 0, 7],
        [0, 10**6, 2**31, 2**62],
        [-(2**63), 2**63 - 1, 2**64, 10**30],
        [2**53, 2**53 + 1, 0.5, 3],
        [0.5, 1.5, 2.0, np.inf],
        ["", "é", "牛乳", "a\0"],
        ["nan", "None", "a", "a "],
        [1, "1", b"1", (1,)],
        [("size", 1), ("size", 2), frozenset("ab"), datetime.date(2020, 1, 1)],
    ],
)
def test_items_of_any_hashable_type_come_back_as_they_were(items):
    small = patterned(40, 4)
    small[0] = True
    found = mined([[items[column] for column in np.flatnonzero(row)] for row in small])
    assert found == expected_counts(small, items, min_count=1)
    assert {repr(item) for itemset in found for item in itemset} == set(map(repr, items))


def test_equal_items_are_one_item():
    assert mined([[2], [2.0], [np.int8(2)], [2, 2.0]]) == {frozenset([2]): 4}
    assert mined([["ab"], ["".join("ab")], [np.str_("ab")]]) == {frozenset(["ab"]): 3}


def test_an_item_of_another_type_after_many_integers():
    found = mined([[i % 3 + 5] for i in range(30_000)] + [[5.5], ["6"], [None]])
    assert found == {
        frozenset([item]): count for item, count in [(5, 10**4), (6, 10**4), (7, 10**4), (5.5, 1), ("6", 1)]
    }


def test_an_array_of_strings_is_a_list_of_baskets():
    rows = [["a", "b", "c"], ["b", "a", "a"]]
    assert mined(np.array(rows)) == mined(rows)


@pytest.mark.parametrize("rows", [[[0, 1], [1, 0]], [[0, 1, 2], [0, 1, 1]], [[0, 1, 1], [0]]], ids=str)
def test_lists_that_cannot_be_told_to_be_one_hot_are_baskets(rows):
    assert mined(rows)[frozenset([0])] == 2


def test_the_input_is_not_changed():
    lists, zeros, unsorted = copy.deepcopy(PADDED), with_stored_zeros(), with_unsorted_indices()
    for baskets in (lists, zeros, unsorted):
        frequent_itemsets(baskets, 0.1)
    assert lists == PADDED
    assert_array_equal(zeros.data, X.ravel())
    assert_array_equal(unsorted.indices, with_unsorted_indices().indices)


@each_frame
@pytest.mark.parametrize("order_id", [lambda row: 10**12 - 7 * row, "order {}".format], ids=["numbers", "text"])
def test_a_long_table(frame, order_id, rng):
    rows = [(order_id(row), item) for row, basket in enumerate(LISTS) for item in basket + basket[:1] or [None]]
    orders, products = map(list, zip(*(rows[i] for i in rng.permutation(len(rows))), strict=True))
    table = frame({"price": rng.random(len(rows)), "product": products, "order": orders})
    found = frequent_itemsets(table, 0.1, basket="order", item="product")
    assert found.n_baskets == 150
    assert counts_of(found) == expected_counts(X, NAMES, min_support=0.1)


def test_unused_categories_of_a_long_table_are_not_baskets():
    table = pd.DataFrame({"order": list("xxyz"), "product": list("abac")}, dtype="category").iloc[:3]
    assert dict(frequent_itemsets(table, 0.1, basket="order", item="product")) == dict(
        frequent_itemsets([["a", "b"], ["a"]])
    )


@pytest.mark.parametrize("frame", [lambda columns: pd.DataFrame(columns, dtype="Int64"), pl.DataFrame, pa.table])
def test_large_integer_items_stay_exact_beside_a_missing_one(frame):
    table = frame({"order": [1, 2, 3], "product": [2**53, 2**53 + 1, None]})
    assert mined(table, basket="order", item="product") == {frozenset([2**53]): 1, frozenset([2**53 + 1]): 1}


@each_frame
@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ({"basket": "order"}, "item"),
        ({"item": "product"}, "basket"),
        ({"basket": "order", "item": "article"}, "article"),
        ({"basket": "gaps", "item": "product"}, "gaps"),
    ],
)
def test_a_long_table_needs_both_columns_and_every_basket_id(frame, options, mention):
    table = frame({"order": [1, 1, 2], "gaps": [1, None, 2], "product": ["a", "b", "a"]})
    with pytest.raises(ValueError, match=mention):
        frequent_itemsets(table, **options)


def test_column_names_make_no_sense_for_lists():
    with pytest.raises((TypeError, ValueError), match="basket"):
        frequent_itemsets(SHOP, basket="order", item="product")


@pytest.mark.parametrize(
    "baskets",
    [
        ["bread,milk", "jam"],
        [b"ab"],
        [["a"], {"b": 2}],
        [1, 2, 3],
        [["a"]] * 5000 + ["jam"],
        pd.Series(["a b"]),
        "ab",
        5,
    ],
    ids=["text", "bytes", "dict", "numbers", "late text", "series of text", "one string", "one number"],
)
def test_what_is_not_a_basket_is_refused(baskets):
    with pytest.raises(TypeError, match="basket"):
        frequent_itemsets(baskets)


def test_an_unhashable_item_is_refused():
    with pytest.raises(TypeError, match="hashable"):
        frequent_itemsets([["a", ["b"]]])


@pytest.mark.parametrize("rows", [X.tolist(), X.astype(int).tolist(), [[True, False], [True, True]]])
def test_nested_lists_that_look_one_hot_are_refused(rows):
    with pytest.raises(ValueError, match="array"):
        frequent_itemsets(rows)


@each_frame
@pytest.mark.parametrize(
    ("values", "mend"),
    [
        ([1, 0, 2], "> 0"),
        ([1, 0, 256], "> 0"),
        ([1, -1, 0], "> 0"),
        ([1.0, 0.5, 0.0], "> 0"),
        ([1.0, np.nan, 0.0], "fill"),
        ([True, None, False], "fill"),
        (["a", "b", "a"], "basket="),
    ],
    ids=str,
)
def test_a_column_that_is_not_one_hot_is_named_with_the_mend(frame, values, mend):
    with pytest.raises(ValueError, match=mend) as caught:
        frequent_itemsets(frame({"bread": [True, False, True], "quince": values}))
    assert "quince" in str(caught.value)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("value", "mention"), [(2, "> 0"), (0.5, "> 0"), (np.nan, "fillna")])
def test_an_array_that_is_not_one_hot_is_refused(form, value, mention):
    values = np.ones((100, 40))
    values[-1, 37] = value
    with pytest.raises(ValueError, match=mention) as caught:
        frequent_itemsets(form(values), max_len=1)
    assert "37" in str(caught.value)


@pytest.mark.parametrize("baskets", [[], {}, iter([]), X[:0], sparse.csr_array(X[:0]), pd.DataFrame(COLUMNS)[:0]])
def test_no_baskets_at_all(baskets):
    with pytest.raises(ValueError, match="basket"):
        frequent_itemsets(baskets)


@pytest.mark.parametrize(
    "rows", [[[1, 1], [np.nan, 1], [1, np.nan]], np.array([[True, True], [None, True], [False, False]])]
)
def test_one_hot_rows_with_missing_values_are_refused(rows):
    with pytest.raises(ValueError, match="one-hot"):
        frequent_itemsets(rows)


def test_nanoseconds_tell_items_and_baskets_apart():
    times = pl.Series([1001, 1002, 1002]).cast(pl.Datetime("ns"))
    frame = pl.DataFrame({"time": times, "name": ["a", "b", "c"]})
    assert sorted(frequent_itemsets(frame, min_count=1, basket="name", item="time").counts) == [1, 2]
    assert len(frequent_itemsets(frame, min_count=1, basket="time", item="name")) == 4


@pytest.mark.parametrize("item", [("age", 30), pd.Interval(0, 1), 2**130])
def test_polars_refuses_items_that_it_cannot_hold(item):
    with pytest.raises(TypeError, match="to_pandas"):
        frequent_itemsets([[item]]).to_polars()


def test_integers_and_strings_of_one_hash_are_different_items():
    items = ["tea", hash("tea"), -1, -2, 2**70, 0, "", 1.5]
    found = frequent_itemsets([items, [*items[:2], "".join(["t", "ea"])]] * 50, min_count=1, max_len=1)
    assert dict(found) == {frozenset([item]): 1.0 if at < 2 else 0.5 for at, item in enumerate(items)}

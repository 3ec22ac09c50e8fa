"""The same values become the same numbers, whatever holds them; anything else gets an error that names the column."""

import datetime as dt
import pickle
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

import joblib
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_array_equal

from fastml._inputs.tables import FEW_ROWS, Schema, learn_table

NAN = np.nan
OSLO = ZoneInfo("Europe/Oslo")
RAW = {
    "sky": ["sun", "rain", None, "雨"],
    "size": [1.5, None, -2.0, 0.1],
    "count": [3, 1, None, 2],
    "windy": [True, None, False, True],
    "day": [dt.date(1970, 1, 2), None, dt.date(1969, 12, 31), dt.date(1970, 1, 1)],
    "moment": [dt.datetime(2024, 1, 1, 0, 0, 0, 250_000), dt.datetime(1969, 12, 31, 23, 59, 59), None, None],
    "zoned": [dt.datetime(1970, 1, 1, 1, 0, second, tzinfo=OSLO) for second in range(3)] + [None],
    "wait": [dt.timedelta(minutes=1), dt.timedelta(seconds=-0.5), None, dt.timedelta()],
    "clock": [dt.time(1), None, dt.time(0, 0, 1, 500_000), dt.time()],
    "price": [Decimal("1.25"), Decimal("2.50"), None, Decimal("0.00")],
}
NUMBERS = np.array(
    [
        [1, 0, NAN, 2],
        [1.5, NAN, -2, 0.1],
        [3, 1, NAN, 2],
        [1, NAN, 0, 1],
        [86_400, NAN, -86_400, 0],
        [1_704_067_200.25, -1, NAN, NAN],
        [0, 1, 2, NAN],
        [60, -0.5, NAN, 0],
        [3600, NAN, 1.5, 0],
        [1.25, 2.5, NAN, 0],
    ]
).T


def rows(columns):
    return [list(row) for row in zip(*columns.values(), strict=True)]


FORMS = {
    "rows": rows,
    "objects": lambda columns: np.array(rows(columns), object),
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns).astype(object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "narwhals": lambda columns: nw.from_native(pl.DataFrame(columns)),
    "arrow": pa.table,
    "arrow chunked": lambda columns: pa.concat_tables([pa.table(columns)[:1], pa.table(columns)[1:]]),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def read(schema, X):
    return schema.read(X, "Model")


def frame_of(column):
    if isinstance(column, np.ndarray):
        return column[:, None]
    if isinstance(column, list):
        return [[value] for value in column]
    if isinstance(column, pl.Series):
        return column.to_frame("x")
    return pa.table({"x": column}) if isinstance(column, pa.Array | pa.ChunkedArray) else pd.DataFrame({"x": column})


def assert_ready(table):
    assert type(table) is np.ndarray
    assert table.dtype in (np.float32, np.float64)
    assert table.flags.behaved
    assert table.flags.forc


@each_form
def test_every_form_gives_the_same_numbers_and_reads_every_other(form):
    table, schema = learn_table(form(RAW))
    assert_ready(table)
    assert_array_equal(table, NUMBERS)
    assert schema.is_category.tolist() == [True] + [False] * 9
    assert schema.categories[0].tolist() == ["rain", "sun", "雨"]
    for other in FORMS.values():
        assert_array_equal(read(schema, other(RAW)), NUMBERS)


@each_form
@pytest.mark.parametrize("width", [4, len(RAW)])
def test_one_row_is_read_as_in_a_batch(width, form):
    columns = {name: values * FEW_ROWS for name, values in list(RAW.items())[:width]}
    table, schema = learn_table(form(columns))
    assert_array_equal(read(schema, form(columns)), table)
    for i in range(4):
        row = read(schema, form({name: values[i : i + 1] for name, values in columns.items()}))
        assert_ready(row)
        assert_array_equal(row, table[i : i + 1])


@each_form
def test_describe_gives_back_the_values(form):
    table, schema = learn_table(form(RAW))
    assert [[schema.describe(j, number) for j, number in enumerate(row)] for row in table] == rows(RAW)
    assert schema.describe(3, 1) is True
    assert schema.describe(6, 0).utcoffset() == dt.timedelta(hours=1)


def test_a_threshold_between_times_is_rounded_down():
    schema = learn_table(pl.DataFrame(RAW))[1]
    assert schema.describe(4, 0.75 * 86_400) == dt.date(1970, 1, 1)
    assert schema.describe(4, -1) == dt.date(1969, 12, 31)
    assert schema.describe(7, 0.0019) == dt.timedelta(milliseconds=1)
    assert (schema.describe(2, 2.5), type(schema.describe(2, 2))) == (2.5, int)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_clean_numbers_are_not_copied(order, dtype, rng):
    X = np.array(rng.random((20, 3)), dtype, order=order)
    X[3, 1] = NAN
    table, schema = learn_table(X)
    assert table is X
    assert read(schema, X) is X
    X.flags.writeable = False
    for same in (X, pd.DataFrame(X, copy=False)):
        for table in (learn_table(same)[0], read(schema, same)):
            assert_ready(table)
            assert np.shares_memory(table, X)
            assert_array_equal(table, X, strict=True)


CLEAN = np.arange(60.0).reshape(20, 3)
LAYOUTS = {
    "strided": (np.repeat(CLEAN, 2, axis=1)[:, ::2], np.float64),
    "reversed": (np.asfortranarray(CLEAN[::-1])[::-1], np.float64),
    "big-endian": (CLEAN.astype(">f4"), np.float32),
    "bytes": (CLEAN.astype(np.uint8), np.float32),
    "halves": (CLEAN.astype(np.float16), np.float32),
    "small integers": (CLEAN.astype(np.int64), np.float32),
    "long doubles": (CLEAN.astype(np.longdouble), np.float64),
    "sparse": (sp.coo_matrix(CLEAN), np.float64),
    "list of arrays": (list(CLEAN.astype(np.float32)), np.float32),
    "lists": (CLEAN.tolist(), np.float64),
    "polars": (pl.DataFrame(CLEAN.astype(np.float32)), np.float32),
    "pandas narrow": (pd.DataFrame(CLEAN).astype({0: "f4", 1: "i2", 2: "UInt8"}), np.float32),
    "pandas mixed": (pd.DataFrame(CLEAN).astype({0: "f4", 1: "Sparse[float]"}), np.float64),
}


@pytest.mark.parametrize(("X", "dtype"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_of_numbers(X, dtype):
    table, schema = learn_table(X)
    assert_ready(table)
    assert_array_equal(table, CLEAN.astype(dtype), strict=True)
    assert_ready(read(schema, X))
    assert_array_equal(read(schema, X), CLEAN)


def test_integers_beyond_float32_get_float64():
    assert learn_table(np.array([[2**24 + 1]], np.int32))[0].item() == 2**24 + 1


def test_masked_values_are_missing():
    assert_array_equal(learn_table(np.ma.masked_equal([[1, 2], [2, 3]], 2))[0], [[1, NAN], [NAN, 3]])


WORDS = ["b", None, "a", "b", "a\0z"]
CATEGORICALS = {
    "pandas": pd.Categorical(WORDS, categories=["unused", "b", "a\0z", "a"], ordered=True),
    "pandas strings": pd.array(WORDS, "string[python]"),
    "polars": pl.Series(WORDS, dtype=pl.Categorical),
    "enum": pl.Series(WORDS, dtype=pl.Enum(["b", "unused", "a\0z", "a"])),
    "arrow": pa.chunked_array([pa.array(part).dictionary_encode() for part in (WORDS[:2], WORDS[2:])]),
    "arrow null level": pa.array(WORDS).dictionary_encode("encode"),
    "arrow views": pa.array(WORDS, pa.string_view()),
    "numpy": np.array(WORDS, np.dtypes.StringDType(na_object=None)),
}


@pytest.mark.parametrize("column", CATEGORICALS.values(), ids=CATEGORICALS)
def test_categories_go_by_value(column, monkeypatch):
    table, schema = learn_table(frame_of(column))
    assert schema.categories[0].tolist() == ["a", "a\0z", "b"]
    assert_array_equal(table[:, 0], [2, NAN, 0, 2, 1])
    other = learn_table([["b"], ["c"], ["a\0z"]])[1]
    for few in (FEW_ROWS, 0):
        monkeypatch.setattr("fastml._inputs.tables.FEW_ROWS", few)
        assert_array_equal(read(other, frame_of(column))[:, 0], [1, NAN, NAN, 1, 0])


@pytest.mark.parametrize("dtype", ["U", "S"])
@pytest.mark.parametrize("n_values", [3, 5000])
def test_fixed_width_strings(n_values, dtype, rng):
    X = np.char.add("n", rng.integers(n_values, size=(6000, 2)).astype(str)).astype(dtype)
    table, schema = learn_table(X)
    categories, codes = np.unique(X[:, 1], return_inverse=True)
    assert schema.categories[1].tolist() == categories.tolist()
    assert_array_equal(table[:, 1], codes)


@pytest.mark.parametrize("copies", [1, FEW_ROWS])
def test_declared_categories_of_numbers_and_dates(copies):
    schema = learn_table(frame_of(pd.Categorical([30, 10, 2**60 + 1])))[1]
    assert_array_equal(schema.categories[0], np.array([10, 30, 2**60 + 1]), strict=True)
    assert_array_equal(read(schema, np.array([[30.0], [NAN], [20.0]] * copies))[:3, 0], [1, NAN, NAN])
    assert_array_equal(read(schema, frame_of(pl.Series([2**60 + 1, None, 2**60] * copies)))[:3, 0], [2, NAN, NAN])
    days = pd.to_datetime(["2024-01-02", "2024-01-01"] * copies)
    assert_array_equal(read(learn_table(frame_of(pd.Categorical(days)))[1], frame_of(days))[:2, 0], [1, 0])
    numeric = learn_table([[1.5]])[1]
    assert_array_equal(read(numeric, frame_of(pd.Categorical([30, None] * copies)))[:2, 0], [30, NAN])


@pytest.mark.parametrize("copies", [1, FEW_ROWS])
@pytest.mark.parametrize("form", [list, pd.Categorical, pl.Series, pa.array, lambda days: np.array(days, "M8[D]")])
def test_categories_of_times_match_in_any_type(form, copies):
    days = [dt.date(2024, 1, 2), dt.date(2024, 1, 1), dt.date(2024, 1, 3)]
    for known in (pd.to_datetime(days[:2]), days[:2]):
        schema = learn_table(frame_of(pd.Categorical(known)))[1]
        assert_array_equal(read(schema, frame_of(form(days * copies)))[:3, 0], [1, 0, NAN])
        assert_array_equal(read(schema, frame_of(pd.to_datetime(days * copies)))[:3, 0], [1, 0, NAN])


@pytest.mark.parametrize("copies", [1, FEW_ROWS])
@pytest.mark.parametrize("form", [list, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_times_with_and_without_a_zone_do_not_mix(form, copies):
    naive, zoned = ([dt.datetime(2024, 1, 1, tzinfo=zone)] * 2 * copies for zone in (None, OSLO))
    for fitted, given in ((naive, zoned), (zoned, naive)):
        with pytest.raises(ValueError, match=r"Column (0|'x') of X has .*time zone.* in fit"):
            read(learn_table(frame_of(form(fitted)))[1], frame_of(form(given)))
    for mixed in (naive + zoned, pd.Categorical(np.array(naive + zoned, object), [naive[0], zoned[0]])):
        with pytest.raises(ValueError, match=r"Column (0|'x') of X mixes times with and without a time zone"):
            learn_table(frame_of(mixed))


@pytest.mark.parametrize("form", [list, pd.Series, pa.array])
@pytest.mark.parametrize("minutes", [330, -210, 0])
def test_a_fixed_offset_is_kept(minutes, form):
    moment = dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(minutes=minutes), "local"))
    table, schema = learn_table(
        frame_of(form([moment.astimezone(dt.timezone(moment.utcoffset())) if form is pa.array else moment]))
    )
    assert str(schema.describe(0, table[0, 0])) == str(moment)


@pytest.mark.parametrize("copies", [1, 1000])
@pytest.mark.parametrize("form", [list, *(partial(np.array, dtype=dtype) for dtype in "USOT")])
def test_text_that_is_all_numbers_is_parsed(form, copies):
    X = [["1.5", "1", "1_2", str(2**60)], [" 2", "a", "12", str(2**60 + 1)], ["nan", "1", "12", str(2**60)]]
    table, schema = learn_table(form(X * copies))
    assert schema.is_category.tolist() == [False, True, True, False]
    assert_array_equal(table[:3], [[1.5, 0, 1, 0], [2, 1, 0, 1], [NAN, 0, 0, 0]])
    assert_array_equal(read(schema, form(X[:1] * copies))[:1], table[:1])
    assert_array_equal(learn_table([[1.5], ["2"], [None]])[0], [[1.5], [2], [NAN]])
    with pytest.raises(ValueError, match=r"Column 0 of X holds (text|bytes), but it held numbers"):
        read(schema, form([["tall", *X[0][1:]]]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_text_in_a_frame_is_not_parsed(frame):
    schema = learn_table(frame({"x": ["01", "1"]}))[1]
    assert_array_equal(read(schema, [["1"], ["01"]] * FEW_ROWS)[:2], [[1], [0]])


def test_numbers_for_a_column_of_intervals():
    with pytest.raises(ValueError, match=r"'x' of X holds numbers, but it held Interval objects.*pd\.cut"):
        read(learn_table(frame_of(pd.cut([1, 9], [0, 5, 10])))[1], pd.DataFrame({"x": [1.0]}))


def test_other_objects_are_categories():
    assert_array_equal(learn_table(frame_of(pd.Series([(2, "a"), (1, "b"), None])))[0][:, 0], [1, 0, NAN])
    assert_array_equal(learn_table(frame_of(pd.cut([9, 1, 20], [0, 5, 10, 20])))[0][:, 0], [1, 0, 2])
    assert_array_equal(learn_table(frame_of(pd.Categorical([1, "a", 1])))[0][:, 0], [1, 0, 1])


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_the_unit_of_times_does_not_matter(unit):
    moments = np.array(["2024-05-06T07:08:09.123", "1901-01-01T00:00:00.001", "NaT"], "M8[ms]")
    expected = learn_table(frame_of(moments))[0]
    assert expected[0, 0] == 1_714_979_289.123
    for form in (np.asarray, list, pd.Series, pl.Series, pa.array):
        assert_array_equal(learn_table(frame_of(form(moments.astype(f"M8[{unit}]"))))[0], expected)


STEPS = np.array([0, 1, 2, 5])
CLOSE = {
    "int64": 2**62 + STEPS,
    "negative": np.iinfo(np.int64).min + STEPS,
    "uint64": np.uint64(2**64 - 6) + STEPS.astype(np.uint64),
    "python": [2**80 + int(step) for step in STEPS],
    "nullable": pd.array([*(2**62 + STEPS), None], "Int64"),
    "polars": pl.Series([*(2**62 + STEPS).tolist(), None]),
    "polars wide": pl.Series([2**80 + int(step) for step in STEPS], dtype=pl.Int128),
    "arrow": pa.array([*(2**62 + STEPS), None]),
    "outlier": np.array([*(2**62 + STEPS), -(2**63)]),
    "nanoseconds": np.datetime64("2024-01-01", "ns") + STEPS,
    "timestamps": list(pd.to_datetime(1_700_000_000 * 10**9 + STEPS)),
    "durations": np.timedelta64(10**18, "ns") + STEPS,
}


@pytest.mark.parametrize("column", CLOSE.values(), ids=CLOSE)
def test_values_that_float64_would_merge_stay_apart(column):
    table, schema = learn_table(frame_of(column))
    assert (np.diff(table[:4, 0]) > 0).all()
    assert_array_equal(read(schema, frame_of(column[1:3])), table[1:3])
    values = column.to_pylist() if isinstance(column, pa.Array) else list(column)
    assert [schema.describe(0, number) for number in table[1:4, 0]] == values[1:4]


@pytest.mark.parametrize("form", [list, np.array, pl.Series])
@pytest.mark.parametrize("far", [[2**62] * 3, [2**62, 2**62 + 1, 2**62 + 2]])
def test_far_integers_do_not_merge_those_near_zero(far, form):
    assert_array_equal(learn_table(frame_of(form([0, 1, *far])))[0][:3, 0], [0, 1, 2**62])


def test_floats_are_read_relative_to_the_origin():
    table, schema = learn_table(np.array([[2**60], [2**60 + 3]]))
    assert_array_equal(read(schema, np.array([[2.0**60], [NAN]])), [table[0], [NAN]])


NOTHING = [
    [None] * 9,
    [pd.NA, pd.NaT, NAN] * 3,
    np.full(9, NAN),
    np.full(9, "NaT", "M8[s]"),
    pd.array([None] * 9, "Int64"),
    pd.Categorical([None] * 9, categories=["a"]),
    *(pl.Series([None] * 9, dtype=dtype) for dtype in (pl.Null, pl.String, pl.Categorical, pl.Boolean, pl.Date)),
    *(pa.nulls(9, dtype) for dtype in (pa.null(), pa.string(), pa.float32(), pa.time32("s"))),
]


@pytest.mark.parametrize("nothing", NOTHING)
def test_a_column_with_no_values_suits_any_other(nothing):
    table, empty = learn_table(frame_of(nothing))
    assert np.isnan(table).all()
    for values in RAW.values():
        assert np.isnan(read(learn_table(frame_of(values))[1], frame_of(nothing))).all()
        assert read(empty, frame_of(values)).shape == (4, 1)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        ("size", "sky", "text, but it held numbers"),
        ("sky", "count", "numbers, but it held text"),
        ("day", "size", "numbers, but it held dates"),
        ("count", "wait", "durations, but it held numbers"),
    ],
)
def test_a_column_of_another_kind(fitted, given, message, frame):
    schema = learn_table(frame({"x": RAW[fitted]}))[1]
    with pytest.raises(ValueError, match=f"Column 'x' of X holds {message} in fit. Convert"):
        read(schema, frame({"x": RAW[given]}))


BAD = {
    "inf": (np.array([[NAN, -np.inf]]), "infinity at row 0, column 1"),
    "inf in a frame": (pd.DataFrame({"a": [1, 2], "b": [NAN, np.inf]}), "infinity at row 1, column 'b'"),
    "sparse inf": (sp.csr_array([[0, np.inf]]), "infinity"),
    "mixed": (pd.DataFrame({"a": [1, 2], "b": [1.5, "?"]}), "Column 'b' of X (mixes|holds) numbers and text"),
    "complex": (np.ones((2, 2), complex), "Complex data not supported"),
    "complex column": (pd.DataFrame({"a": [1], "b": [1j]}), "'b'.*Complex data not supported"),
    "huge": ([[1, 10**400]], "too large"),
    "no rows": (np.ones((0, 2)), "0 sample"),
    "no rows in a frame": (pl.DataFrame({"a": [], "b": []}), "0 sample"),
    "no columns": (np.ones((2, 0)), "0 feature"),
    "flat": (["a", "b"], "Reshape your data"),
    "series": (pd.Series([1, 2]), "Reshape your data"),
    "scalar": (3.0, "2D"),
    "ragged": ([[1, "a"], [1]], "differ in length"),
    "ragged arrays": ([np.ones(2), np.ones(1)], "differ in length"),
}


@pytest.mark.parametrize(("X", "message"), BAD.values(), ids=BAD)
def test_bad_tables(X, message):
    with pytest.raises(ValueError, match=message):
        learn_table(X)
    with pytest.raises(ValueError, match=message):
        read(learn_table(np.ones((1, 2)))[1], X)


def test_wrong_types():
    with pytest.raises(TypeError, match=r"Column 1 .*argument must be a string.* number"):
        learn_table(np.array([[1.0, {"a": 1}], [2.0, 3.0]], object))
    with pytest.raises(TypeError, match="collect"):
        learn_table(pl.LazyFrame(RAW))


@pytest.mark.parametrize("X", [np.ones((2, 3)), [["a", "b", "c"]], pd.DataFrame(np.ones((2, 3))), sp.eye(3)])
def test_wrong_width(X):
    with pytest.raises(ValueError, match="X has 3 features, but Model is expecting 4 features as input"):
        read(learn_table(np.ones((2, 4)))[1], X)


def test_the_state_can_be_stored(tmp_path):
    X = pd.DataFrame(RAW).assign(grade=pd.Categorical([3, 1, 2, 1]), serial=np.uint64(2**64 - 6) + STEPS.astype("u8"))
    table, schema = learn_table(X)
    state = schema.to_state()
    joblib.dump(state, tmp_path / "state")
    for stored in (
        pickle.loads(pickle.dumps(state)),
        joblib.load(tmp_path / "state", mmap_mode="r"),
        skops.io.loads(skops.io.dumps(state)),
    ):
        loaded = Schema.from_state(stored)
        assert_array_equal(read(loaded, X), table)
        assert [loaded.describe(*cell) for cell in enumerate(table[0])] == X.iloc[0].tolist()

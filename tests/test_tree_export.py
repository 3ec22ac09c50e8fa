"""The exports speak the user's terms, and say what the tree does."""

import ast
import datetime as dt
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.tree
from sklearn.exceptions import NotFittedError

from fastml.tree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    export_rules,
    export_text,
)

TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\s(){},]+""")
each_export = pytest.mark.parametrize("export", [export_text, export_rules])


def literal(token):
    if re.fullmatch(r"\d{17,}\.\d+", token):  # beyond float64
        return Decimal(token)
    try:
        return ast.literal_eval(token)
    except (ValueError, SyntaxError):
        return token


def holds(tokens, row):
    """Whether a row meets one condition."""
    or_missing = tokens[-2:] == ["or", "missing"]
    tokens = tokens[:-2] if or_missing else tokens
    value = row[literal(tokens[2 if tokens[1] == "<" else 0])]
    if pd.isna(value):
        return or_missing or tokens[1:] == ["is", "missing"]
    match [literal(token) for token in tokens]:
        case [_, "is", *rest]:
            return rest == ["not", "missing"]
        case [_, "=" | "in", *values]:
            return value in values
        case [low, "<", _, "<=", high]:
            return low < value <= high
        case [_, "<=" | ">" as sign, bound]:
            return (value <= bound) == (sign == "<=")
    raise AssertionError(tokens)


def parse(line):
    """The conditions, the outcome and the support."""
    tokens = TOKEN.findall(line)
    end = tokens.index("THEN")
    conditions = [[]]
    for token in tokens[1:end]:
        conditions.append([]) if token == "AND" else conditions[-1].append(token)
    return conditions, literal(tokens[end + 1]), float(tokens[end + 3])


def follow_rules(model, X):
    """What the one rule that each row meets predicts. The supports must count those rows."""
    rules = [parse(line) for line in export_rules(model).splitlines()]
    assert len(rules) == model.get_n_leaves()
    met = []
    for row in X.to_dict("records"):
        (number,) = [i for i, (conditions, *_) in enumerate(rules) if all(holds(each, row) for each in conditions)]
        met.append(number)
    assert np.bincount(met).tolist() == [support for *_, support in rules]
    for conditions, *_ in rules:
        columns = [tokens[2 if tokens[1] == "<" else 0] for tokens in conditions]
        assert len(set(columns)) == len(columns)
    return [rules[number][1] for number in met]


@pytest.fixture
def table(rng):
    n = 150
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "tenths": rng.integers(30, size=n) / 10,
            "single": (rng.integers(30, size=n) / 10).astype(np.float32),
            "tiny": rng.integers(9, size=n) * 1e-9,
            "serial": 2**62 + rng.integers(9, size=n),
            "windy": rng.random(n) < 0.5,
            "sky": rng.choice(["sun", "a, b}", "x AND y", "missing", "7", "it's", "", "two\nlines"], n),
            "a = b": pd.Categorical(rng.integers(4, size=n)),
        }
    )
    return X, rng.choice(["no", ">50K", "THEN"], n)


def with_gaps(X, rng):
    return X.assign(**{name: X[name].mask(rng.random(len(X)) < 0.2) for name in ("size", "tenths", "sky")})


@pytest.mark.parametrize(
    ("kind", "gaps", "dropped"),
    [
        (DecisionTreeClassifier, True, []),
        (DecisionTreeClassifier, True, ["size", "tenths", "a = b"]),
        (ID3Classifier, True, ["size", "single"]),
        (C45Classifier, False, []),
    ],
)
def test_the_rules_predict_as_the_tree_does(kind, gaps, dropped, table, rng):
    X, y = table
    X = (with_gaps(X, rng) if gaps else X).drop(columns=dropped)
    model = kind().fit(X, y)
    assert model.get_n_leaves() > 5
    assert follow_rules(model, X) == model.predict(X).tolist()


def test_the_rules_of_a_regression_tree(table, rng):
    X = with_gaps(table[0], rng)
    model = DecisionTreeRegressor(min_samples_leaf=3).fit(X, rng.normal(size=len(X)))
    assert follow_rules(model, X) == pytest.approx(model.predict(X), rel=5e-6)  # six digits are shown


@pytest.mark.parametrize(
    ("criterion", "outcome"),
    [
        ("squared_error", "2  (support 2 = 100%, standard deviation 1)"),
        ("absolute_error", "2  (support 2 = 100%, mean absolute error 1)"),
        ("poisson", "2  (support 2 = 100%, mean deviance 0.523248)"),
    ],
)
def test_one_leaf_is_one_rule(criterion, outcome):
    model = DecisionTreeRegressor(criterion=criterion).fit([[0], [0]], [1, 3])
    assert export_rules(model) == f"IF TRUE THEN {outcome}\n"
    assert export_text(model) == "|--- value: [2.00]\n"


def test_only_a_pure_leaf_has_full_confidence():
    model = DecisionTreeClassifier().fit([[0], [0]], ["a", "b"], sample_weight=[99_999, 1])
    assert export_rules(model) == "IF TRUE THEN a  (support 100000 = 100%, confidence 99.999%)\n"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 0},
        {"max_depth": 1, "spacing": 1, "decimals": 4, "show_weights": True},
        {"feature_names": ["width (cm)", "b", "c"], "class_names": ["x y", "<z>"]},
    ],
)
@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_scikit_learns_format(name, options, rng):
    X = rng.uniform(10, 100, (2000, 3)).astype(np.float32)
    y = (X.sum(axis=1) + rng.normal(scale=30, size=len(X)) > 165) + 1
    ours = {kind.__name__: kind for kind in (DecisionTreeClassifier, DecisionTreeRegressor)}[name]
    expected = sklearn.tree.export_text(getattr(sklearn.tree, name)(max_depth=3).fit(X, y), **options)
    assert export_text(ours(max_depth=3).fit(X, y), **options) == expected


@pytest.mark.parametrize(
    ("values", "left", "right"),
    [
        ([1e-9, 2e-9], "x <= 1.5e-09", "x >  1.5e-09"),
        ([2**62, 2**62 + 1], f"x <= {2**62}.50", f"x >  {2**62}.50"),
        ([False, True], "x = False", "x = True"),
        ([1.0, None], "x is not missing", "x is missing"),
        (["a", None], "x = a", "x is missing"),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 4)], "x <= 2024-01-02", "x >  2024-01-02"),
        ([dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2)], "x <= 2024-01-01 12:00:00", "x >  2024-01-01 12:00:00"),
        ([dt.timedelta(days=-3), dt.timedelta()], "x <= -1 day 12:00:00", "x >  -1 day 12:00:00"),
        ([dt.time(8), dt.time(9)], "x <= 08:30:00", "x >  08:30:00"),
    ],
)
def test_values_in_the_users_terms(values, left, right):
    model = DecisionTreeClassifier().fit(pl.DataFrame({"x": values}), [0, 1])
    assert export_text(model) == f"|--- {left}\n|   |--- class: 0\n|--- {right}\n|   |--- class: 1\n"


def test_close_thresholds_get_more_digits():
    model = DecisionTreeClassifier().fit([[5.0], [5.002], [5.004], [9.0]], [0, 1, 0, 1])
    assert set(re.findall(r"<= (\S+)", export_text(model))) == {"5.001", "5.003", "7.00"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rules_drop_the_noise_of_binary_fractions(dtype):
    X = np.array([[0.1], [0.2]], dtype)
    assert "feature_0 <= 0.15 THEN" in export_rules(DecisionTreeClassifier().fit(X, [0, 1]))
    assert "feature_0 = 0.1 THEN" in export_rules(ID3Classifier().fit(X, [0, 1]))


@each_export
@pytest.mark.parametrize("control", ["\n", "\r", "\x1b", "\u2028", "\u202e"])
def test_text_cannot_break_a_line(control, export):
    text = f"a{control}IF b = c THEN d"
    lines = export(ID3Classifier().fit(pd.DataFrame({text: [text, "e"]}), [text, "f"])).split("\n")[:-1]
    assert len(lines) == (2 if export is export_rules else 4)
    assert all(line.isprintable() for line in lines)


def test_several_outputs():
    model = DecisionTreeClassifier(max_depth=1).fit([[0], [1], [1]], [[5, 0], [6, 1], [6, 2]])
    assert export_rules(model).endswith("THEN [6, 1]  (support 2 = 66.7%, confidence [100%, 50%])\n")
    text = export_text(model, class_names=[["a", "b"], ["x", "y", "z"]], show_weights=True, decimals=0)
    assert text.endswith("weights: [[0, 2], [0, 1, 1]] class: [b, y]\n")


def test_depth_has_no_limit():
    n = 1500
    model = DecisionTreeClassifier().fit(np.arange(n)[:, None], np.arange(n) % 2)
    assert model.get_depth() == n - 1
    assert export_rules(model).count("\n") == n
    assert export_text(model, max_depth=None, spacing=1).count("class") == n
    assert f"truncated branch of depth {n - 1}" in export_text(model, max_depth=0)


@each_export
def test_bad_arguments(export):
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    for name, value in [
        ("feature_names", ["a", "b"]),
        ("feature_names", "a"),
        ("class_names", ["a"]),
        ("decimals", -1),
    ]:
        with pytest.raises((TypeError, ValueError), match=name):
            export(model, **{name: value})
    with pytest.raises(NotFittedError):
        export(DecisionTreeClassifier())
    with pytest.raises(TypeError, match="decision_tree"):
        export(sklearn.tree.DecisionTreeClassifier().fit([[0], [1]], [0, 1]))


@each_export
def test_a_leaf_made_by_hand_is_shown(export):
    X, y = [[5], [8], [20], [35], [36]], [0, 0, 1, 2, 2]
    model = DecisionTreeClassifier().fit(X, y)
    inner = np.flatnonzero(model.tree_.children_left >= 0)[1]
    model.tree_.children_left[inner] = model.tree_.children_right[inner] = -1
    assert export(model) == export(DecisionTreeClassifier(max_depth=1).fit(X, y))


@each_export
def test_a_fixed_offset_is_shown(export):
    X = pd.DataFrame({"x": pd.to_datetime(["2024-01-01T00:00+05:30", "2024-01-02T00:00+05:30"])})
    assert "2024-01-01 12:00:00+05:30" in export(DecisionTreeClassifier().fit(X, [0, 1]))


@each_export
def test_the_text_none_is_quoted(export):
    assert "= 'None'" in export(ID3Classifier().fit([["None"], ["some"]], [0, 1]))

import inspect
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from clusterings import assert_same_on_one_thread, shiftable
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as peer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from strategies import EPS, T, each_dtype, seeds, sizes

from fastml import metrics, reference

AVERAGED = ["precision_score", "recall_score", "f1_score", "fbeta_score", "precision_recall_fscore_support"]
OF_LABELS = ["confusion_matrix", "multilabel_confusion_matrix", "accuracy_score", "balanced_accuracy_score", *AVERAGED]
CURVES = ["roc_curve", "precision_recall_curve"]
OF_RANKINGS = [*CURVES, "roc_auc_score", "average_precision_score"]
OF_NUMBERS = ["mean_squared_error", "root_mean_squared_error", "mean_absolute_error", "r2_score"]
SCORES = [*OF_LABELS, "classification_report", *OF_RANKINGS, "log_loss", *OF_NUMBERS]
each_score = pytest.mark.parametrize("name", SCORES)
each_weighting = pytest.mark.parametrize("weighted", [False, True])
ROUNDING = {"rtol": 1e-12, "atol": 1e-13}  # sums of a few hundred terms


def labels(n=200, k=4, seed=0):
    rng = np.random.default_rng(seed)
    true = rng.permutation(n) % k
    return true, np.where(rng.random(n) < 0.6, true, rng.integers(k, size=n))


def chances(n=200, k=2, seed=0, levels=20):
    """Classes and their probabilities, with ties. For two classes, those of the second."""
    rng = np.random.default_rng(seed)
    true = rng.permutation(n) % k
    odds = rng.integers(1, levels + 1, size=(n, k)) + levels // 3 * (true[:, None] == np.arange(k))
    shares = odds / odds.sum(axis=1, keepdims=True)
    return true, shares[:, 1].copy() if k == 2 else shares


def numbers(shape=200, seed=0):
    true, noise = np.random.default_rng(seed).normal(size=(2, *np.atleast_1d(shape)))
    return true, true + noise / 2


def indicators(n=60, k=5):
    true, flipped = np.random.default_rng(0).random((2, n, k)) < 0.35
    return true.astype(int), (true ^ flipped).astype(int)


def sample(name, n=200):
    return numbers(n) if name in OF_NUMBERS else chances(n) if name in (*OF_RANKINGS, "log_loss") else labels(n, 2)


def weights_for(n, weighted=True):
    return np.random.default_rng(1).uniform(0.2, 3, n) if weighted else None


def call(name, *arguments, module=metrics, **options):
    return getattr(module, name)(*arguments, **({"beta": 0.5} if name == "fbeta_score" else {}), **options)


def score(name, *arguments, **options):
    """The result as numbers."""
    return call(name, *arguments, **options, **({"output_dict": True} if name == "classification_report" else {}))


def flat(result):
    """All its numbers in one array."""
    result = tuple(result.values()) if isinstance(result, dict) else result
    if isinstance(result, tuple):
        return np.concatenate([flat(part) for part in result if part is not None])
    return np.ravel(result)


def assert_same(computed, expected, **tolerance):
    if isinstance(expected, dict):
        assert list(computed) == list(expected)
        computed, expected = tuple(computed.values()), tuple(expected.values())
    if isinstance(expected, tuple):
        for ours, theirs in zip(computed, expected, strict=True):
            assert_same(ours, theirs, **tolerance)
    elif expected is None or isinstance(expected, str):
        assert computed == expected
    else:
        assert np.shape(computed) == np.shape(expected)
        assert_allclose(computed, expected, **(tolerance or ROUNDING))


def assert_as_scikit_learn(name, *arguments, **options):
    """The same result, and a warning of the same kind if scikit-learn gives one."""
    results, warned = [], []
    for module in (metrics, peer):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results.append(call(name, *arguments, module=module, **options))
        warned.append({warning.category.__name__ for warning in caught if issubclass(warning.category, UserWarning)})
        assert module is peer or all(issubclass(warning.category, UserWarning) for warning in caught)
    assert_same(*results)
    assert bool(warned[0]) == bool(warned[1])
    assert "UndefinedMetricWarning" in warned[0] or "UndefinedMetricWarning" not in warned[1]


# Against the reference


@given(n=sizes(2, 300), k=sizes(2, 70), step=st.sampled_from([1, -3, 10**15]), weighted=st.booleans(), seed=seeds)
def test_labels_against_the_reference(n, k, step, weighted, seed):
    pair, options = [values * step for values in labels(n, k, seed)], {"sample_weight": weights_for(n, weighted)}
    matrix = reference.confusion_matrix(*pair, **options)
    assert_same(metrics.confusion_matrix(*pair, **options), matrix)
    assert metrics.confusion_matrix(*pair, **options).dtype == (np.float64 if weighted else np.int64)
    assert_same(metrics.accuracy_score(*pair, **options), matrix.trace() / matrix.sum())
    found = metrics.precision_recall_fscore_support(*pair, beta=2, zero_division=0, **options)
    assert_same(found, (*reference.precision_recall_fscore(*pair, beta=2, **options), matrix.sum(axis=1)))


@pytest.mark.parametrize("name", OF_RANKINGS)
@each_dtype
@given(n=sizes(2, 300), levels=st.sampled_from([1, 3, 10**6]), weighted=st.booleans(), seed=seeds)
def test_rankings_against_the_reference(name, dtype, n, levels, weighted, seed):
    true, scores = chances(n, 2, seed, levels)
    pair, weights = (true, (scores - 0.5).astype(dtype)), weights_for(n, weighted)
    found = call(name, *pair, sample_weight=weights, **({"drop_intermediate": False} if name in CURVES else {}))
    assert_same(found, call(name, *pair, module=reference, sample_weight=weights))


@each_dtype
@given(n=sizes(20, 300), k=sizes(3, 20), weighted=st.booleans(), seed=seeds)
def test_log_loss_against_the_reference(dtype, n, k, weighted, seed):
    (true, shares), weights = chances(n, k, seed), weights_for(n, weighted)
    shares = shares.astype(dtype)
    shares[:3] = np.eye(k)[0]
    expected = reference.log_loss(true, shares, sample_weight=weights)
    assert_same(metrics.log_loss(true, shares, sample_weight=weights), expected)


@pytest.mark.parametrize("name", ["mean_squared_error", "mean_absolute_error", "r2_score"])
@each_dtype
@given(n=sizes(2, 300), k=sizes(1, 20), offset=st.sampled_from([0, 1000]), weighted=st.booleans(), seed=seeds)
def test_numbers_against_the_reference(name, dtype, n, k, offset, weighted, seed):
    pair, weights = [(values + offset).astype(dtype) for values in numbers((n, k), seed)], weights_for(n, weighted)
    found = call(name, *pair, sample_weight=weights, multioutput="raw_values")
    # Squares about one of the values, rather than the mean, can be n times the variance.
    bound = 8 * n**2 * EPS
    assert_same(found, call(name, *pair, module=reference, sample_weight=weights), rtol=bound, atol=bound)


# Against scikit-learn


@pytest.mark.parametrize("name", [*SCORES, "auc"])
def test_the_parameters_are_scikit_learns(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (metrics, peer))
    assert list(ours)[:2] == list(theirs)[:2]
    for key in list(theirs)[2:]:
        assert theirs[key].default == "deprecated" or ours[key].default == theirs[key].default, key


@each_score
@each_weighting
def test_many_rows_on_any_number_of_threads(name, weighted):
    n = 150_001
    pair, weights = sample(name, n), weights_for(n, weighted)
    options = {"sample_weight": weights, **({"drop_intermediate": False} if name in CURVES else {})}
    assert_same(score(name, *pair, **options), score(name, *pair, module=peer, **options), rtol=n * EPS)
    assert_same_on_one_thread(lambda: [flat(score(name, *pair, **options))])


@each_dtype
@each_weighting
def test_many_distinct_scores(dtype, weighted, rng):
    n = 200_003
    true = rng.random(n) < 0.1
    scores, weights = (rng.standard_cauchy(n) + true).astype(dtype), weights_for(n, weighted)
    for name in ("roc_auc_score", "average_precision_score", "precision_recall_curve"):
        expected = call(name, true, scores, module=peer, sample_weight=weights)
        assert_same(call(name, true, scores, sample_weight=weights), expected, rtol=n * EPS)


@pytest.mark.parametrize("form", [np.asarray, lambda y: y.astype(str), lambda y: y.astype(str).astype(object)])
def test_many_labels_and_one_that_comes_last(form):
    true, called = labels(40_001, 700)
    true[-1], called[-2] = -5, 10**9
    assert_as_scikit_learn("confusion_matrix", form(true), form(called))


@each_weighting
@pytest.mark.parametrize("listed", [None, [3, 0], [2, 9, 1, 0, 3], [1]])
def test_matrices_as_scikit_learn(weighted, listed):
    options = {"labels": listed, "sample_weight": weights_for(200, weighted)}
    for normalize in (None, "true", "pred", "all"):
        assert_as_scikit_learn("confusion_matrix", *labels(), normalize=normalize, **options)
    assert_as_scikit_learn("multilabel_confusion_matrix", *labels(), **options)


@each_weighting
@pytest.mark.parametrize("flag", [False, True])
def test_accuracies_as_scikit_learn(weighted, flag):
    (true, called), weights = labels(), weights_for(200, weighted)
    for truth in (true, true % 3):  # the second lacks a class that is predicted
        assert_as_scikit_learn("accuracy_score", truth, called, normalize=flag, sample_weight=weights)
        assert_as_scikit_learn("balanced_accuracy_score", truth, called, adjusted=flag, sample_weight=weights)


@pytest.mark.parametrize("name", AVERAGED)
@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted"])
@pytest.mark.parametrize("zero_division", ["warn", 0, 1, np.nan])
def test_averages_as_scikit_learn(name, average, zero_division):
    true, called = labels()
    options = {"average": average, "zero_division": zero_division}
    assert_as_scikit_learn(name, true, called, **options)
    assert_as_scikit_learn(name, true, called % 3, sample_weight=weights_for(200), **options)
    assert_as_scikit_learn(name, true % 3, called, labels=[3, 1], **options)
    assert_as_scikit_learn(name, true, called, labels=[7, 2], **options)
    assert_as_scikit_learn(name, true, called, labels=[7], **options)


@pytest.mark.parametrize("name", AVERAGED)
@pytest.mark.parametrize(
    ("true", "called", "positive"),
    [
        ([0, 1, 1, 0, 1], [1, 1, 0, 0, 1], 0),
        ([-1, 1, 1], [1, 1, -1], 1),
        ([True, False, True], [True, True, True], 1),
        ([0.0, 1.0, 1.0], [0, 1, 0], 1),
        (["ham", "spam", "spam"], ["spam", "spam", "spam"], "ham"),
        ([0, 0], [0, 0], 1),
        ([0, 0], [0, 1], 1),
        ([1, 0], [0, 1], 1),
    ],
)
def test_two_classes_as_scikit_learn(name, true, called, positive):
    assert_as_scikit_learn(name, true, called, pos_label=positive, average="binary")


@pytest.mark.parametrize("options", [{"beta": 0}, {"beta": np.inf}, {"warn_for": ("recall",)}, {"pos_label": 2}])
def test_rarer_options_as_scikit_learn(options):
    true, called = labels()
    for predictions in (called, called % 3):
        assert_as_scikit_learn("precision_recall_fscore_support", true, predictions, average="macro", **options)


@pytest.mark.parametrize("form", [np.asarray, lambda Y: Y > 0, sp.csr_array, sp.csc_matrix])
@each_weighting
def test_several_labels_to_a_row_as_scikit_learn(form, weighted):
    weights = np.round(weights_for(60) * 64) / 64 if weighted else None  # the report prints every digit of their sums
    pair, options = [form(Y) for Y in indicators()], {"sample_weight": weights}
    assert_as_scikit_learn("accuracy_score", *pair, **options)
    for listed in (None, [4, 0, 2]):
        options["labels"] = listed
        assert_as_scikit_learn("classification_report", *pair, **options)
        for samplewise in (False, True):
            assert_as_scikit_learn("multilabel_confusion_matrix", *pair, samplewise=samplewise, **options)
        for average in (None, "micro", "macro", "weighted", "samples"):
            assert_as_scikit_learn("precision_recall_fscore_support", *pair, average=average, **options)
        assert_as_scikit_learn("f1_score", *pair, average="samples", zero_division=np.nan, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"digits": 5},
        {"digits": 14, "labels": [0]},
        {"labels": [3, 1]},
        {"labels": [3, 2, 1, 0]},
        {"labels": [0, 1, 2, 3, 8]},
        {"labels": [0, 8], "zero_division": np.nan},
        {"target_names": ["a", "a rather long name for a class", "", "橡"]},
        {"sample_weight": np.arange(200) % 4 / 4},
        {"sample_weight": np.arange(200) % 4},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("output_dict", [False, True])
def test_the_report_as_scikit_learn(options, output_dict):
    assert_as_scikit_learn("classification_report", *labels(), output_dict=output_dict, **options)


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [-1.0, 2.0]])
def test_the_report_names_labels_as_scikit_learn(names):
    assert_as_scikit_learn("classification_report", *np.array(names)[np.array(labels(k=2))])


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("levels", [3, 10**6])
def test_curves_as_scikit_learn(name, drop, levels):
    true, scores = chances(levels=levels)
    for weights in (None, np.arange(200) % 4 / 2):  # exact sums: whether a point is dropped turns on equal steps
        options = {"drop_intermediate": drop, "sample_weight": weights}
        assert_as_scikit_learn(name, true, scores, **options)
        assert_as_scikit_learn(name, 2 * true - 1, (100 * scores).astype(int), **options)
        assert_as_scikit_learn(name, np.array(list("abc"))[labels(k=3)[0]], scores, pos_label="b", **options)


@each_weighting
def test_binary_areas_as_scikit_learn(weighted):
    (true, scores), options = chances(), {"sample_weight": weights_for(200, weighted)}
    text = np.array(["ham", "spam"])[true]
    for max_fpr in (None, 1e-3, 0.1, 0.5, 1):
        assert_as_scikit_learn("roc_auc_score", text, scores, max_fpr=max_fpr, **options)
    assert_as_scikit_learn("roc_auc_score", true[:, None], scores[:, None], **options)
    assert_as_scikit_learn("average_precision_score", text, scores, pos_label="ham", **options)
    assert_as_scikit_learn("average_precision_score", true, scores, pos_label=0, **options)


@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted"])
@each_weighting
def test_areas_of_several_classes_as_scikit_learn(average, weighted):
    true, shares = chances(k=5)
    true[:30] = 2
    text, options = np.array(list("abcde"))[true], {"average": average, "sample_weight": weights_for(200, weighted)}
    assert_as_scikit_learn("roc_auc_score", true, shares, multi_class="ovr", **options)
    assert_as_scikit_learn("roc_auc_score", text, shares, multi_class="ovr", labels=list("abcde"), **options)
    assert_as_scikit_learn("average_precision_score", true, shares, **options)
    if average in ("macro", "weighted") and not weighted:
        assert_as_scikit_learn("roc_auc_score", text, shares, multi_class="ovo", **options)
        assert_as_scikit_learn("roc_auc_score", true % 4, shares, multi_class="ovo", labels=[*range(5)], **options)


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score"])
@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted", "samples"])
@each_weighting
def test_areas_of_several_labels_as_scikit_learn(name, average, weighted, rng):
    true = indicators()[0]
    true[:, 1] = 1 - true[:, 0]  # so that each row has both kinds
    scores, options = (true + rng.normal(size=true.shape)).round(1), {"sample_weight": weights_for(60, weighted)}
    assert_as_scikit_learn(name, true, scores, average=average, **options)
    expected = call(name, true, scores, average=average, **options)
    assert_same(call(name, sp.csr_array(true), scores, average=average, **options), expected)


@pytest.mark.parametrize("name", OF_RANKINGS)
@pytest.mark.parametrize("only", [0, 1])
def test_a_ranking_of_one_class_as_scikit_learn(name, only):
    assert_as_scikit_learn(name, [only] * 4, [0.1, 0.4, 0.4, 0.8])


@pytest.mark.parametrize("x", [[0, 1, 1, 4], [4.5, 2, 1, -1], [2, 2, 2, 2]])
def test_auc_as_scikit_learn(x):
    assert_as_scikit_learn("auc", x, [1, 0.5, 2, 3])


@each_weighting
@pytest.mark.parametrize("normalize", [False, True])
def test_log_loss_as_scikit_learn(weighted, normalize):
    options = {"normalize": normalize, "sample_weight": weights_for(200, weighted)}
    (two, second), (four, shares) = chances(), chances(k=4)
    second[:8] = [0, 1] * 4
    for form in (second, second[:, None], np.column_stack([1 - second, second])):
        assert_as_scikit_learn("log_loss", two, form, **options)
    assert_as_scikit_learn("log_loss", np.array(list("dbca"))[four], shares, **options)
    assert_as_scikit_learn("log_loss", np.eye(4, dtype=int)[four], shares, **options)
    assert_as_scikit_learn("log_loss", four % 2, shares, labels=[0, 1, 2, 3], **options)
    assert_as_scikit_learn("log_loss", four, shares, labels=[3, 1, 2, 0], **options)
    assert_as_scikit_learn("log_loss", 0 * two, second, labels=[0, 1], **options)
    assert_as_scikit_learn("log_loss", four, shares * 0.9, **options)


@pytest.mark.parametrize("name", OF_NUMBERS)
@each_weighting
def test_numbers_as_scikit_learn(name, weighted):
    (true, found), weights = numbers((200, 3)), weights_for(200, weighted)
    true *= [1, 2, 5]
    for way in ["raw_values", "uniform_average", [1, 0, 3], *["variance_weighted"] * (name == "r2_score")]:
        assert_as_scikit_learn(name, true, found, multioutput=way, sample_weight=weights)
    assert_as_scikit_learn(name, true[:, 0], found[:, :1], multioutput="raw_values", sample_weight=weights)
    assert_as_scikit_learn(name, *labels(), sample_weight=weights)
    assert_as_scikit_learn(name, [1.0], [3.0])


@pytest.mark.parametrize("force_finite", [False, True])
@pytest.mark.parametrize("way", ["raw_values", "uniform_average", "variance_weighted"])
def test_r2_of_a_constant_as_scikit_learn(force_finite, way):
    true, found = np.array([[2, 2, 1], [2, 2, 5]]), np.array([[2, 2, 2], [2, 3, 4]])
    for width in (2, 3):
        assert_as_scikit_learn(
            "r2_score", true[:, :width], found[:, :width], multioutput=way, force_finite=force_finite
        )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("accuracy_score", {}),
        ("balanced_accuracy_score", {"adjusted": True}),
        ("f1_score", {"pos_label": "ham"}),
        ("fbeta_score", {"beta": 2, "pos_label": "spam"}),
        ("roc_auc_score", {"response_method": "decision_function"}),
        ("average_precision_score", {"response_method": "predict_proba", "pos_label": "ham"}),
        ("log_loss", {"response_method": "predict_proba", "greater_is_better": False}),
        *[(name, {}) for name in OF_NUMBERS],
    ],
)
def test_as_a_scorer(name, options):
    true, X = numbers((60, 2))
    model, y = (Ridge(), true[:, 0]) if name in OF_NUMBERS else (LogisticRegression(), true[:, 0] > 0)
    y = y if name in OF_NUMBERS else np.where(y, "spam", "ham")
    scorers = [peer.make_scorer(getattr(module, name), **options) for module in (metrics, peer)]
    assert_same(*(cross_val_score(model, X, y, scoring=scorer, cv=2, error_score="raise") for scorer in scorers))


# Invariance and extremes


@each_score
def test_weights_are_copies_and_zero_is_removal(name, rng):
    pair, copies = sample(name), rng.integers(4, size=200)
    assert_same(score(name, *pair, sample_weight=copies), score(name, *(values.repeat(copies) for values in pair)))


@each_score
def test_the_order_of_rows_does_not_matter_and_input_is_not_changed(name, rng):
    arrays, order = (*sample(name), np.arange(200) % 4 / 2), rng.permutation(200)
    true, found, weights = (values[order] for values in arrays)
    assert_same(score(name, true, found), score(name, *arrays[:2]))
    assert_same(score(name, true, found, sample_weight=weights), score(name, *arrays[:2], sample_weight=arrays[2]))
    for used, fresh in zip((true, found, weights), arrays, strict=True):
        assert_array_equal(used, fresh[order])
    assert_array_equal(arrays[:2], sample(name))


@each_score
@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        pl.Series,
        lambda values: pd.Series(values, index=np.arange(len(values))[::-1]),
        lambda values: pd.Series(values).convert_dtypes(),
        lambda values: values.repeat(2)[::2],
        lambda values: values.astype(values.dtype.newbyteorder()),
        lambda values: np.frombuffer(values.tobytes(), values.dtype),
    ],
)
def test_any_form_of_input(name, form):
    true, found, weights = *sample(name), weights_for(200)
    expected = score(name, true, found, sample_weight=weights)
    assert_same(flat(score(name, form(true), form(found), sample_weight=form(weights))), flat(expected))


@pytest.mark.parametrize(
    "names",
    [
        np.array(["", "a", "ab", "橡"]),
        np.array(["one long prefix, " * 3 + end for end in "abcd"], dtype=object),
        np.array([-128, -1, 0, 127], np.int8),
        np.array([-(2**63), 2**53, 2**53 + 1, 2**63 - 1]),
        np.array([0, 1, 2**63, 2**64 - 1], np.uint64),
        np.array([-2, 0, 1, 1e6], np.float32),
    ],
    ids=lambda names: str(names.dtype),
)
def test_any_type_of_label(names):
    true, called = labels()
    matrix = reference.confusion_matrix(true, called)
    for form in (np.asarray, lambda values: pd.Series(values, dtype="category")):
        assert_array_equal(metrics.confusion_matrix(form(names[true]), names[called]), matrix)
        assert metrics.accuracy_score(names[true], form(names[called])) == matrix.trace() / 200
    assert_array_equal(metrics.confusion_matrix(names[true], names[called], labels=names[::-1]), matrix[::-1, ::-1])


def test_the_two_sides_may_store_text_differently():
    true, called = ["b", "a", "b", "a"], ["b", "a", "bb", "b"]
    pandas_kinds = [pd.Series(called), pd.Categorical(called, categories=["bb", "unused", "b", "a"])]
    for other in (np.array(called), *pandas_kinds, pl.Series(called), pl.Series(called, dtype=pl.Categorical)):
        assert_array_equal(metrics.confusion_matrix(np.array(true), other), [[1, 1, 0], [0, 1, 1], [0, 0, 0]])
        assert metrics.accuracy_score(np.array(true), other) == 0.5


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score"])
@each_weighting
def test_an_area_depends_only_on_the_order_of_the_scores(name, weighted):
    (true, scores), weights = chances(), weights_for(200, weighted)
    ranks = np.unique(scores, return_inverse=True)[1]
    expected = call(name, true, scores, sample_weight=weights)
    for same in (ranks + T, 1 + ranks * EPS, (ranks - 50) * 5e-324, (ranks - 50) * 1e305, ranks + 2**60):
        assert_same(call(name, true, same, sample_weight=weights), expected)


def test_the_two_zeros_tie():
    assert metrics.roc_auc_score([0, 1], [-0.0, 0.0]) == 0.5
    assert_array_equal(metrics.roc_curve([0, 1], [-0.0, 0.0])[2], [np.inf, 0])


@pytest.mark.parametrize(("name", "power"), list(zip(OF_NUMBERS, [2, 1, 1, 0], strict=True)))
def test_errors_under_shift_and_scale(name, power):
    true, found = map(shiftable, numbers())
    expected = call(name, true, found)
    assert_same(call(name, true + T, found + T), expected)
    for scale in (1e-100, 1e100):
        assert_same(call(name, true * scale, found * scale) / scale**power, expected)


@pytest.mark.parametrize("value", [0.1, T + 0.1])
@each_weighting
def test_r2_knows_a_constant_whose_mean_would_round(value, weighted):
    true, weights = np.full(1001, value), weights_for(1001, weighted)
    assert metrics.r2_score(true, true, sample_weight=weights) == 1
    assert metrics.r2_score(true, true + 1, sample_weight=weights) == 0


def test_narrow_types_are_widened_before_any_arithmetic():
    assert metrics.mean_absolute_error(np.uint8([0, 255]), np.uint8([255, 0])) == 255
    assert metrics.mean_squared_error(np.float32([2**100]), np.float32([0])) == 2.0**200
    weights = np.float32([2**24] + [1] * 99)
    assert metrics.accuracy_score([1] * 100, [1] * 100, normalize=False, sample_weight=weights) == 2**24 + 99


# Bad input


def test_an_undefined_score_warns():
    assert issubclass(metrics.UndefinedMetricWarning, UserWarning)
    with pytest.warns(metrics.UndefinedMetricWarning, match="zero_division"):
        assert metrics.precision_score([0, 1], [0, 0]) == 0


@each_score
def test_bad_rows_are_refused(name):
    true, found = sample(name)
    with pytest.raises(ValueError, match="199"):
        call(name, true, found[1:])
    with pytest.raises(ValueError, match=r"(?i)empty|0 sample|no rows"):
        call(name, true[:0], found[:0])
    for value in (np.nan, np.inf):
        for pair in ((np.append(true[1:], value), found), (true, np.append(found[1:], value))):
            with np.errstate(invalid="ignore"), pytest.raises(ValueError, match=r"(?i)nan|inf|missing"):
                call(name, *pair)


@each_score
@pytest.mark.parametrize("weights", [np.ones(199), np.append(np.ones(199), -1), np.append(np.ones(199), np.nan)])
def test_bad_weights_are_refused(name, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        call(name, *sample(name), sample_weight=weights)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "message"),
    [
        ("accuracy_score", ([0, 1], [0.2, 0.7]), {}, "continuous|whole"),
        ("accuracy_score", ([0, 1], ["0", "1"]), {}, "(?i)string|text|type"),
        ("accuracy_score", ([0, 1], np.eye(2)), {}, "multilabel|shape"),
        ("confusion_matrix", indicators(), {}, "multilabel|shape"),
        ("confusion_matrix", labels(), {"labels": []}, "label"),
        ("confusion_matrix", labels(), {"labels": [8, 9]}, "label"),
        ("confusion_matrix", labels(), {"normalize": "rows"}, "normalize"),
        ("multilabel_confusion_matrix", labels(), {"samplewise": True}, "(?i)samplewise"),
        ("multilabel_confusion_matrix", indicators(), {"labels": [5]}, "labels"),
        ("multilabel_confusion_matrix", indicators(), {"labels": [-1]}, "labels"),
        ("f1_score", labels(), {}, "average"),
        ("f1_score", labels(), {"average": "mean"}, "average"),
        ("f1_score", labels(), {"average": "samples"}, "(?i)samples|samplewise"),
        ("f1_score", (["a", "b"], ["a", "b"]), {}, "pos_label"),
        ("f1_score", labels(k=2), {"zero_division": 2}, "zero_division"),
        ("precision_recall_fscore_support", labels(), {"beta": -1}, "beta"),
        ("classification_report", labels(), {"target_names": ["a"]}, "target_names"),
        ("roc_curve", (["a", "b"], [0, 1]), {}, "pos_label"),
        ("roc_curve", ([0, 1, 2], [0, 1, 2]), {}, "multiclass|pos_label"),
        ("roc_auc_score", chances(), {"max_fpr": 0}, "max_fpr"),
        ("roc_auc_score", chances(k=3), {}, "multi_class"),
        ("roc_auc_score", chances(k=3), {"multi_class": "ovr", "max_fpr": 0.5}, "max_fpr"),
        ("roc_auc_score", chances(k=3), {"multi_class": "ovr", "labels": [2, 1, 0]}, "(?i)labels"),
        ("roc_auc_score", chances(k=3), {"multi_class": "ovo", "average": "micro"}, "average"),
        ("roc_auc_score", ([0, 1, 2], 2 * np.eye(3)), {"multi_class": "ovr"}, "probabilities|sum"),
        ("roc_auc_score", ([0, 1, 2], np.eye(4)[:3]), {"multi_class": "ovr"}, "columns"),
        ("average_precision_score", chances(), {"pos_label": 5}, "pos_label"),
        ("auc", ([0, 2, 1], [1, 1, 1]), {}, "increasing|order|monoton"),
        ("auc", ([0], [1]), {}, "2|two"),
        ("log_loss", ([0, 1], [0.5, 1.5]), {}, "y_proba"),
        ("log_loss", ([0, 1], [-0.5, 0.5]), {}, "y_proba"),
        ("log_loss", ([1, 1], [0.5, 0.5]), {}, "label"),
        ("log_loss", ([0, 1, 1], np.eye(3)), {}, "labels|classes"),
        ("log_loss", ([0, 5], [0.5, 0.5]), {"labels": [0, 1]}, "labels"),
        ("mean_squared_error", (np.ones((4, 2)), np.ones((4, 3))), {}, "output|shape|columns"),
        ("mean_squared_error", numbers((4, 2)), {"multioutput": [1, 2, 3]}, "multioutput|weights"),
        ("mean_absolute_error", numbers(), {"multioutput": "variance_weighted"}, "multioutput"),
    ],
)
def test_a_bad_argument_is_named(name, arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(name, *arguments, **options)

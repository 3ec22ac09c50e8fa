"""Naive Bayes, timed on a fit and the predictions for the same rows, and scored by the share of errors."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from asv_bench.datasets import CODES, Data
from asv_bench.tasks.estimator import find, no_difference
from asv_bench.workload import Case, Run, Task


def load(data: Data, name: str, classes: int, queries: int = 0, chunk: int = 0) -> Case:
    """`queries` is the number of rows for a call of `predict` alone, and `chunk` that for a call of `partial_fit`."""
    X = data.draw()[0]
    y = data.target(X, classes)
    if name == "MixedNB":
        X = data.frame()
        if data.source in CODES:  # every other column is a measurement
            noise = np.random.default_rng(2).normal(size=data.rows)
            X = X.assign(**{column: X[column].astype(float) + noise for column in X.columns[::2]})
    elif name == "CategoricalNB":
        X -= X.min(axis=0)  # a file's missing values are -1
    elif sparse.issparse(X):
        X.data = np.ceil(3 * X.data)  # counts of words
    return Case(X=X, y=y, name=name, queries=queries, chunk=chunk)


class EncodedNB:
    """`MixedNB` from scikit-learn's parts: an encoder and `CategoricalNB` for text, `GaussianNB` for the rest."""

    def fit(self, X: Any, y: np.ndarray) -> "EncodedNB":
        from sklearn.naive_bayes import CategoricalNB, GaussianNB
        from sklearn.preprocessing import OrdinalEncoder

        self.numeric = X.select_dtypes("number").columns
        self.text = X.columns.difference(self.numeric)
        self.encoder = OrdinalEncoder(encoded_missing_value=-1)
        self.dice = CategoricalNB().fit(self.encoder.fit_transform(X[self.text]) + 1, y)  # missing is category 0
        # Its smoothing follows the widest column, and by default would swamp the narrow ones.
        self.bells = GaussianNB(var_smoothing=1e-18).fit(X[self.numeric], y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        joint = self.dice.predict_joint_log_proba(self.encoder.transform(X[self.text]) + 1)
        joint += self.bells.predict_joint_log_proba(X[self.numeric]) - self.dice.class_log_prior_
        return self.dice.classes_[joint.argmax(axis=1)]


def fit(package: str, case: Case) -> Run:
    kind = EncodedNB if (package, case.name) == ("sklearn", "MixedNB") else find(package, f"naive_bayes.{case.name}")
    return lambda: kind().fit(case.X, case.y)


def fit_and_predict(package: str, case: Case) -> Run:
    run = fit(package, case)
    return lambda: run().predict(case.X)


def fit_in_chunks(package: str, case: Case) -> Run:
    kind, classes = find(package, f"naive_bayes.{case.name}"), np.unique(case.y)
    chunks = [(case.X[at : at + case.chunk], case.y[at : at + case.chunk]) for at in range(0, len(case.y), case.chunk)]

    def run() -> Any:
        model = kind()
        for X, y in chunks:
            model.partial_fit(X, y, classes=classes)
        return model

    return run


def predict(package: str, case: Case) -> Run:
    return partial(fit(package, case)().predict, case.X[: case.queries])


def score_predictions(case: Case, found: np.ndarray) -> float:
    return float(np.mean(found != case.y))


def score_model(case: Case, model: Any) -> float:
    return score_predictions(case, model.predict(case.X))


def bar(case: Case) -> float:
    """scikit-learn's errors, with room for the rows that its float32 sums and its missing values move."""
    return score_predictions(case, fit_and_predict("sklearn", case)()) + 0.003


def share_differing(case: Case, found: np.ndarray) -> float:
    return float(np.mean(found != predict("sklearn", case)()))


def _task(contender: Any, score: Any, bar: Any = bar) -> Task:
    return Task({package: partial(contender, package) for package in ("fastml", "sklearn")}, score, bar)


FIT_AND_PREDICT = _task(fit_and_predict, score_predictions)
PREDICT = _task(predict, share_differing, no_difference)
FIT = _task(fit, score_model)
CHUNKS = _task(fit_in_chunks, score_model)

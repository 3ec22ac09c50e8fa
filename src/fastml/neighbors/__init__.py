"""Exact nearest neighbours, and prediction from them."""

from fastml._estimator import publish
from fastml.neighbors._lvq import LVQClassifier
from fastml.neighbors._prediction import KNeighborsClassifier, KNeighborsRegressor
from fastml.neighbors._unsupervised import NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "LVQClassifier", "NearestNeighbors"]
publish(__name__, KNeighborsClassifier, KNeighborsRegressor, LVQClassifier, NearestNeighbors)

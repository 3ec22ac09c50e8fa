"""Bagging, forests and boosting, on raw tables."""

from fastml._estimator import publish
from fastml.ensemble._adaboost import AdaBoostClassifier, AdaBoostRegressor
from fastml.ensemble._bagging import BaggingClassifier, BaggingRegressor, RandomSubspaceClassifier
from fastml.ensemble._binned import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from fastml.ensemble._forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastml.ensemble._gradient import GradientBoostingClassifier, GradientBoostingRegressor
from fastml.ensemble._lpboost import LPBoostClassifier

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "LPBoostClassifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSubspaceClassifier",
]
publish(__name__, *map(globals().__getitem__, __all__))

"""Support vector machines."""

from fastml._estimator import publish
from fastml.svm._classifier import SVC
from fastml.svm._linear import LinearSVC
from fastml.svm._regressor import SVR

__all__ = ["SVC", "SVR", "LinearSVC"]
publish(__name__, SVC, SVR, LinearSVC)

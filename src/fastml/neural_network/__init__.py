"""Multi-layer perceptrons."""

from fastml._estimator import publish
from fastml.neural_network._models import MLPClassifier, MLPRegressor

publish(__name__, MLPClassifier, MLPRegressor)

__all__ = ["MLPClassifier", "MLPRegressor"]

"""Classical machine learning on Numba kernels. Submodules load on first use."""

import importlib
from types import ModuleType

from fastml._runtime.threads import thread_limit

__version__ = "0.1.0"
__all__ = [
    "cluster",
    "decomposition",
    "ensemble",
    "feature_selection",
    "frequent_patterns",
    "genetic",
    "information",
    "linear_model",
    "metrics",
    "mixture",
    "naive_bayes",
    "neighbors",
    "neural_network",
    "reference",
    "reinforcement",
    "svm",
    "thread_limit",
    "tree",
]


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f"fastml.{name}")
    raise AttributeError(f"module 'fastml' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("baskets", "clusterings", "linear", "machines", "strategies")

# No deadline: the first example of a test may compile a kernel.
settings.register_profile(
    "fastml",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("fastml")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("FASTML_DATA"):
        pytest.skip("set FASTML_DATA to the folder of data sets")
    return Path(os.environ["FASTML_DATA"])


@pytest.fixture
def eager_fast_paths(monkeypatch):
    """Take, at a test's size, the paths that pay only on large input or on some CPUs."""
    monkeypatch.setattr("fastml._kernels.pairwise.dense.PRODUCT_FORM_ROWS", 32)
    monkeypatch.setattr("fastml._kernels.kmeans.dense._codes_pay", lambda X, k, passes: X.shape[1] >= 12)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("fastml._runtime.memory.available_bytes", lambda: 2**26)

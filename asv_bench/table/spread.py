"""Fits on Dask's arrays."""

from asv_bench.datasets import Data
from asv_bench.table.rows import add
from asv_bench.tasks import spread

for estimator in ("cluster.KMeans", "linear_model.LogisticRegression", "decomposition.PCA"):
    data, name = Data("noise", 400_000, 30, "f64"), estimator.partition(".")[2]
    add("daskml", 3, spread.AGAINST_DASK_ML, spread.load, data, name, estimator=estimator)

for estimator, data in [
    ("cluster.KMeans", Data("blobs", 2_000_000, 30, "f32")),
    ("mixture.GaussianMixture", Data("blobs", 2_000_000, 10, "f64")),
    ("linear_model.LinearRegression", Data("noise", 1_000_000, 100, "f64")),
    ("linear_model.LogisticRegression", Data("noise", 4_000_000, 30, "f32")),
    ("naive_bayes.GaussianNB", Data("noise", 4_000_000, 50, "f32")),
    ("decomposition.PCA", Data("blobs", 1_000_000, 100, "f32")),
]:
    add("dask", 0.667, spread.AGAINST_MEMORY, spread.load, data, estimator.partition(".")[2], estimator=estimator)

"""Distance matrices, neighbours and k-means."""

from asv_bench.datasets import Data
from asv_bench.table.rows import add, other, toy
from asv_bench.tasks import (
    estimator,
    kmeans,
    matrix,
    neighbors,
)

for metric, data, others in [
    ("euclidean", Data("noise", 500, 32, "f64"), 500),
    ("euclidean", Data("noise", 5000, 3, "f64"), 5000),
    ("euclidean", Data("blobs", 10_000, 16, "f32"), 5000),
    ("euclidean", Data("noise", 4000, 128, "f32"), 4000),
    ("euclidean", Data("blobs", 2000, 800, "f64"), 2000),
    ("euclidean", Data("blobs", 4000, 64, "f64"), 0),
    ("euclidean", Data("mnist", 3000, 784, "f32"), 0),
    ("euclidean", Data("blobs", 700, 100, "f32"), 900),
    ("euclidean", Data("noise", 500, 800, "f32"), 500),
    ("cosine", Data("noise", 1000, 3, "f32"), 1000),
    ("cosine", Data("blobs", 5000, 64, "f32"), 5000),
    ("cosine", Data("noise", 3000, 256, "f64"), 0),
    ("cosine", Data("mnist", 2000, 784, "f32"), 2000),
    ("cosine", Data("pendigits", 5000, 16, "f64"), 5000),
    ("manhattan", Data("noise", 5000, 3, "f32"), 5000),
    ("manhattan", Data("blobs", 2000, 128, "f32"), 2000),
    ("manhattan", Data("noise", 2000, 64, "f64"), 0),
    ("manhattan", Data("mnist", 1000, 784, "f32"), 1000),
    ("chebyshev", Data("noise", 3000, 16, "f32"), 3000),
    ("chebyshev", Data("blobs", 500, 800, "f64"), 500),
    ("chebyshev", Data("noise", 1500, 128, "f32"), 0),
]:
    add(metric, 2, matrix.MATRIX, matrix.load, data, f"y{others}" if others else "self", metric=metric, others=others)

for data, queries, k in [
    (Data("noise", 10_000, 16, "f64"), 5000, 10),
    (Data("noise", 200_000, 16, "f32"), 2000, 1),
    (Data("blobs", 100_000, 64, "f32"), 2000, 10),
    (Data("noise", 100_000, 64, "f32"), 2000, 10),
    (Data("noise", 50_000, 32, "f64"), 2000, 100),
    (Data("blobs", 50_000, 128, "f64"), 2000, 1),
    (Data("noise", 30_000, 256, "f32"), 2000, 100),
    (Data("noise", 20_000, 500, "f32"), 1000, 10),
    (Data("noise", 200_000, 100, "f32"), 100, 10),
    (Data("noise", 10_000, 800, "f64"), 2000, 10),
    (Data("mnist", 8000, 784, "f32"), 2000, 10),
    (Data("mnist", 8000, 784, "f64"), 2000, 1),
    (Data("pendigits", 8000, 16, "f64"), 2992, 10),
]:
    add("knn", 2, neighbors.MANY_COLUMNS, neighbors.load, data, f"q{queries}-k{k}", queries=queries, k=k)

for data, queries, k in [
    (Data("noise", 50_000, 2, "f64"), 50_000, 10),
    (Data("noise", 2_000_000, 2, "f32"), 100_000, 1),
    (Data("blobs", 500_000, 3, "f64"), 100_000, 10),
    (Data("noise", 200_000, 3, "f32"), 10_000, 100),
    (Data("blobs", 200_000, 5, "f32"), 20_000, 10),
    (Data("noise", 100_000, 8, "f64"), 5000, 10),
    (Data("geonames", 200_000, 2, "f64"), 34_908, 10),
]:
    add("kdtree", 2, neighbors.FEW_COLUMNS, neighbors.load, data, f"q{queries}-k{k}", queries=queries, k=k)

for data, k in [
    (Data("noise", 20_000, 2, "f32"), 3),
    (Data("blobs", 20_000, 10, "f64"), 8),
    (Data("blobs", 2_000_000, 2, "f32"), 10),
    (Data("noise", 500_000, 8, "f64"), 3),
    (Data("blobs", 200_000, 16, "f64"), 50),
    (Data("noise", 100_000, 32, "f32"), 100),
    (Data("blobs", 30_000, 64, "f32"), 1000),
    (Data("noise", 50_000, 128, "f64"), 20),
    (Data("noise", 20_000, 800, "f32"), 50),
    (Data("mnist", 10_000, 784, "f32"), 100),
    (Data("mnist", 10_000, 784, "f64"), 10),
    (Data("pendigits", 10_992, 16, "f64"), 10),
    (Data("geonames", 234_908, 2, "f64"), 200),
]:
    add("kmeans", 2, kmeans.LLOYD, kmeans.load_started, data, f"k{k}", k=k)

# One iteration follows the seeding, because aoclda and intelex offer no public way to stop before it.
for data, k in [
    (Data("blobs", 20_000, 8, "f32"), 8),
    (Data("blobs", 500_000, 2, "f64"), 20),
    (Data("noise", 50_000, 32, "f32"), 100),
    (Data("blobs", 20_000, 16, "f64"), 500),
    (Data("mnist", 10_000, 784, "f32"), 20),
]:
    add("kmeans++", 2, kmeans.RANDOMISED, kmeans.load, data, f"k{k}", k=k, max_iter=1)

for path, data, params in [
    ("neighbors.KNeighborsClassifier", Data("blobs", 10_000, 4, "f64"), {}),
    ("neighbors.KNeighborsClassifier", Data("blobs", 2000, 32, "f32"), {}),
    ("neighbors.KNeighborsClassifier", Data("mnist", 9000, 784, "f64"), {}),
    ("neighbors.KNeighborsRegressor", Data("blobs", 10_000, 4, "f64"), {}),
    ("cluster.KMeans", Data("blobs", 2000, 16, "f64"), {"random_state": 0}),
    ("cluster.MiniBatchKMeans", Data("blobs", 2000, 16, "f32"), {"random_state": 0}),
]:
    add("onerow", 10, estimator.PREDICT, estimator.load, data, path.split(".")[1], estimator=path, queries=1, **params)

randomised = kmeans.RANDOMISED.against("sklearn")
for name in ("KNeighborsClassifier", "KNeighborsRegressor"):
    add("toy", 2, estimator.FIT, estimator.load, toy, name, estimator=f"neighbors.{name}", queries=50)
for name in ("KMeans", "MiniBatchKMeans"):
    add("toy", 2, randomised, kmeans.load, toy, name, estimator=name, k=3)

full, search = matrix.MATRIX.against("sklearn", "scipy"), neighbors.MANY_COLUMNS.against("sklearn")
lloyd = kmeans.LLOYD.against("sklearn")
for data in (Data("sms", 4000, 8000, "f64"), Data("sparse", 4000, 2000, "f32")):
    other(full, matrix.load, data, "cosine", metric="cosine", others=1500)
    other(search, neighbors.load, data, "knn", metric="cosine", queries=1500, k=10)
    other(lloyd, kmeans.load_started, data, "kmeans", k=20)
other(full, matrix.load, Data("noise", 1000, 16, "f64"), "minkowski", metric="minkowski", others=1000, p=3)
other(full, matrix.load, Data("bits", 2000, 64, "f64"), "hamming", metric="hamming", others=2000)
other(matrix.CONDENSED, matrix.load, Data("noise", 4000, 32, "f64"), "pdist", metric="euclidean")
other(search, neighbors.load, Data("globe", 100_000, 2, "f64"), "haversine", metric="haversine", queries=5000, k=10)
other(neighbors.RADIUS, neighbors.load, Data("noise", 100_000, 3, "f64"), "radius", queries=10_000, k=30)
other(neighbors.RADIUS, neighbors.load, Data("blobs", 20_000, 32, "f32"), "radius", queries=2000, k=30)
other(neighbors.ARGMIN, neighbors.load, Data("noise", 1000, 32, "f32"), "argmin_min", queries=50_000, k=1)
other(
    randomised,
    kmeans.load_started,
    Data("blobs", 100_000, 16, "f64"),
    "minibatch",
    estimator="MiniBatchKMeans",
    k=50,
    max_iter=3,
    max_no_improvement=None,
)
other(
    estimator.PREDICT,
    estimator.load,
    Data("blobs", 20_000, 20, "f64"),
    "frame",
    estimator="neighbors.KNeighborsClassifier",
    queries=2000,
    frame=True,
)

"""Densities, hierarchies, medoids, mixtures, LVQ and the silhouette. Sizes are what the peers can do in seconds."""

from asv_bench.datasets import Data
from asv_bench.table.rows import add, toy
from asv_bench.tasks import density, hierarchy, lvq, medoids, mixture, silhouette

# The radius is that within which the median row has `reach` rows.
for family, data, reach in [
    ("dbscan", Data("blobs", 50_000, 2, "f64"), 20),
    ("dbscan", Data("noise", 300_000, 3, "f32"), 12),
    ("dbscan", Data("blobs", 2_000_000, 2, "f64"), 200),
    ("dbscan", Data("geonames", 234_908, 2, "f64"), 30),
    ("dbscanwide", Data("blobs", 10_000, 128, "f64"), 20),
    ("dbscanwide", Data("blobs", 50_000, 16, "f32"), 50),
    ("dbscanwide", Data("pendigits", 10_992, 16, "f64"), 20),
    ("dbscanwide", Data("mnist", 10_000, 784, "f32"), 10),
]:
    add(family, 2, density.DBSCAN, density.load_dbscan, data, f"r{reach}", reach=reach)

for data, reach in [
    (Data("blobs", 5000, 2, "f64"), None),
    (Data("noise", 5000, 16, "f32"), None),
    (Data("geonames", 7000, 2, "f64"), 50),
]:
    add("optics", 30, density.OPTICS, density.load_optics, data, f"r{reach or 'inf'}", reach=reach)

for data in (Data("blobs", 2000, 2, "f64"), Data("blobs", 3000, 8, "f64"), Data("geonames", 3000, 2, "f64")):
    add("denclue", 20, density.DENCLUE, density.load_denclue, data, "default")

for family, target, method, data in [
    ("ward", 4, "ward", Data("blobs", 5000, 64, "f64")),
    ("ward", 4, "ward", Data("noise", 10_000, 16, "f32")),
    ("ward", 4, "ward", Data("magic", 15_000, 10, "f64")),
    ("ward", 4, "ward", Data("geonames", 30_000, 2, "f64")),
    ("average", 3, "average", Data("noise", 2000, 8, "f64")),
    ("average", 3, "average", Data("magic", 15_000, 10, "f64")),
    ("average", 3, "complete", Data("blobs", 8000, 32, "f32")),
    ("average", 3, "complete", Data("geonames", 10_000, 2, "f64")),
    ("single", 2, "single", Data("noise", 5000, 64, "f64")),
    ("single", 2, "single", Data("blobs", 1_000_000, 3, "f32")),
    ("single", 2, "single", Data("pendigits", 10_992, 16, "f64")),
    ("single", 2, "single", Data("geonames", 234_908, 2, "f64")),
]:
    add(family, target, hierarchy.LINKAGE, hierarchy.load, data, method, method=method)

for data in (Data("blobs", 2000, 2, "f64"), Data("noise", 4000, 16, "f64"), Data("magic", 3000, 10, "f64")):
    add("diana", 20, hierarchy.DIANA, hierarchy.load_divisive, data, "euclidean")

for data, k in [
    (Data("blobs", 2000, 8, "f64"), 10),
    (Data("noise", 12_000, 16, "f32"), 100),
    (Data("pendigits", 10_992, 16, "f64"), 10),
    (Data("mnist", 5000, 784, "f32"), 30),
]:
    add("kmedoids", 3, medoids.FIT, medoids.load, data, f"k{k}", k=k)

for data, k, form in [
    (Data("blobs", 500_000, 2, "f64"), 5, "full"),
    (Data("blobs", 10_000, 64, "f64"), 8, "full"),
    (Data("pendigits", 10_992, 16, "f64"), 10, "full"),
    (Data("casp", 45_730, 9, "f64"), 10, "tied"),
    (Data("blobs", 100_000, 32, "f32"), 16, "diag"),
    (Data("geonames", 234_908, 2, "f64"), 20, "spherical"),
]:
    add("mixture", 20, mixture.FIT, mixture.load_started, data, f"k{k}-{form}", k=k, covariance_type=form)

for data, k in [
    (Data("blobs", 5000, 2, "f64"), 5),
    (Data("noise", 20_000, 32, "f32"), 100),
    (Data("pendigits", 10_992, 16, "f64"), 10),
    (Data("mnist", 5000, 784, "f32"), 10),
]:
    add("silhouette", 10, silhouette.SAMPLES, silhouette.load, data, f"k{k}", k=k)

for data, method, each in [
    (Data("noise", 20_000, 8, "f64"), "lvq1", 4),
    (Data("blobs", 20_000, 32, "f32"), "glvq", 1),
    (Data("pendigits", 10_992, 16, "f64"), "glvq", 3),
    (Data("mnist", 5000, 784, "f32"), "glvq", 2),
]:
    add("lvq", 20, lvq.FIT, lvq.load, data, f"{method}-p{each}", method=method, each=each)

add("onerow", 10, mixture.PREDICT, mixture.load_started, Data("blobs", 2000, 16, "f64"), "GaussianMixture", k=5)
add("toy", 2, mixture.FIT, mixture.load, toy, "GaussianMixture", k=3)
add("toy", 2, density.DBSCAN.against("sklearn"), density.load_dbscan, toy, "DBSCAN", reach=10)
add("toy", 2, density.OPTICS, density.load_optics, toy, "OPTICS", reach=None)
add("toy", 2, hierarchy.ESTIMATOR, hierarchy.load, toy, "AgglomerativeClustering", method="ward")

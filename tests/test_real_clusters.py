"""Clustering on public data sets. Set FASTML_DATA to the folder that holds `tables/` and `clusters/`."""

import numpy as np
import pandas as pd
import pytest
from clusterings import assert_same_partition
from numpy.testing import assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score
from strategies import EPS, assert_within

from fastml import reference
from fastml.cluster import DBSCAN, DENCLUE, OPTICS, AgglomerativeClustering, DivisiveClustering, KMedoids
from fastml.metrics import pairwise_distances
from fastml.mixture import GaussianMixture
from fastml.neighbors import LVQClassifier

EARTH_RADIUS = 6371.0  # km


@pytest.mark.parametrize(
    ("name", "model", "agreement"),
    [
        ("spiral", DBSCAN(2, min_samples=3), 1),
        ("aggregation", DBSCAN(1.51, min_samples=8), 0.95),
        ("chameleon_t4_8k", DBSCAN(9, min_samples=15), 0.95),
        ("spiral", OPTICS(min_samples=3, cluster_method="dbscan", eps=2), 0.98),
        ("chameleon_t4_8k", OPTICS(min_samples=15, max_eps=9, cluster_method="dbscan"), 0.95),
        ("spiral", DENCLUE(), 1),
        ("aggregation", DENCLUE(1.04, noise_threshold=0.7), 0.95),
        ("s1", DENCLUE(noise_threshold=0.3), 0.95),
        ("chameleon_t4_8k", DENCLUE(6.9, noise_threshold=0.7), 0.9),
        ("spiral", AgglomerativeClustering(3, linkage="single"), 1),
        ("aggregation", AgglomerativeClustering(7, linkage="average"), 0.95),
        ("s1", AgglomerativeClustering(15), 0.95),
        ("s1", DivisiveClustering(15), 0.6),
        ("s1", KMedoids(15, random_state=0), 0.95),
        ("s1", GaussianMixture(15, n_init=10, random_state=0), 0.95),
    ],
    ids=lambda value: value if isinstance(value, str | int | float) else type(value).__name__,
)
def test_shapes_are_recovered(data_folder, name, model, agreement):
    table = np.loadtxt(data_folder / "clusters" / f"{name}.csv.gz", delimiter=",", skiprows=1)
    assert adjusted_rand_score(table[:, 2], model.fit_predict(table[:, :2])) >= agreement


def test_every_place_on_earth_by_haversine(data_folder):
    path = data_folder / "clusters" / "geonames_cities500.csv.gz"
    places, eps = np.radians(np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 1))), 10 / EARTH_RADIUS
    model = DBSCAN(eps, min_samples=5, metric="haversine").fit(places)

    # An arc is within eps when its chord is within that of eps, so a tree in space finds the same pairs.
    (latitude, longitude), n = places.T, len(places)
    points = np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
    pairs = KDTree(points).query_pairs(2 * np.sin(eps / 2), output_type="ndarray")
    core = 1 + np.bincount(pairs.ravel(), minlength=n) >= 5
    assert_array_equal(model.core_sample_indices_, np.flatnonzero(core))
    links = pairs[core[pairs].all(axis=1)]
    groups = connected_components(coo_array((np.ones(len(links)), links.T), shape=(n, n)), directed=False)[1]
    assert_same_partition(model.labels_[core], groups[core])

    first = np.where(core, model.labels_, n)
    for a, b in (pairs.T, pairs.T[::-1]):
        np.minimum.at(first, b[core[a]], model.labels_[a[core[a]]])
    assert_array_equal(model.labels_, np.where(first < n, first, -1))


def test_gower_on_the_census(data_folder):
    frame = pd.read_csv(data_folder / "tables" / "adult.csv.gz", na_values="?", nrows=400)
    assert frame.isna().to_numpy().any()
    assert_within(pairwise_distances(frame, metric="gower"), reference.gower_distances(frame), 64 * EPS)


def test_lvq_reads_pen_digits(data_folder):
    table = np.loadtxt(data_folder / "tables" / "pendigits.csv.gz", delimiter=",", skiprows=1)
    train, test = table[::4], table[1::4]
    model = LVQClassifier(5, max_iter=5, random_state=0).fit(train[:, :-1], train[:, -1])
    assert model.score(test[:, :-1], test[:, -1]) > 0.94

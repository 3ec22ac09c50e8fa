"""Clustering by centres, hierarchies and densities."""

from fastml._estimator import publish
from fastml.cluster._dbscan import DBSCAN
from fastml.cluster._denclue import DENCLUE
from fastml.cluster._hierarchies import AgglomerativeClustering, DivisiveClustering, cut_tree, linkage
from fastml.cluster._kmeans import KMeans, kmeans_plusplus
from fastml.cluster._medoids import KMedoids
from fastml.cluster._minibatch import MiniBatchKMeans
from fastml.cluster._optics import OPTICS, cluster_optics_dbscan, cluster_optics_xi

__all__ = [
    "DBSCAN",
    "DENCLUE",
    "OPTICS",
    "AgglomerativeClustering",
    "DivisiveClustering",
    "KMeans",
    "KMedoids",
    "MiniBatchKMeans",
    "cluster_optics_dbscan",
    "cluster_optics_xi",
    "cut_tree",
    "kmeans_plusplus",
    "linkage",
]
publish(
    __name__, DBSCAN, DENCLUE, OPTICS, AgglomerativeClustering, DivisiveClustering, KMeans, KMedoids, MiniBatchKMeans
)

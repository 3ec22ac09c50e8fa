"""The textbook form of each algorithm: NumPy alone, float64 arithmetic, dense input, no shortcuts.

These functions share no code with the kernels. Read them to see what fastml computes, or run them to check a result.
"""

from fastml.reference.kmeans import kmeans, kmeans_plusplus, minibatch_step
from fastml.reference.neighbors import kneighbors, knn_probabilities, knn_regression, radius_neighbors
from fastml.reference.pairwise import cosine_similarity, pairwise_distances, pairwise_distances_argmin_min, pdist

__all__ = [
    "cosine_similarity",
    "kmeans",
    "kmeans_plusplus",
    "kneighbors",
    "knn_probabilities",
    "knn_regression",
    "minibatch_step",
    "pairwise_distances",
    "pairwise_distances_argmin_min",
    "pdist",
    "radius_neighbors",
]

"""Distances between rows, and scores of clusterings."""

from fastml.metrics.cluster import (
    adjusted_rand_score,
    calinski_harabasz_score,
    davies_bouldin_score,
    normalized_mutual_info_score,
    silhouette_samples,
    silhouette_score,
)
from fastml.metrics.pairwise import (
    cosine_distances,
    cosine_similarity,
    euclidean_distances,
    haversine_distances,
    manhattan_distances,
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
    pairwise_distances_chunked,
    pdist,
)

__all__ = [
    "adjusted_rand_score",
    "calinski_harabasz_score",
    "cosine_distances",
    "cosine_similarity",
    "davies_bouldin_score",
    "euclidean_distances",
    "haversine_distances",
    "manhattan_distances",
    "normalized_mutual_info_score",
    "pairwise_distances",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
    "pairwise_distances_chunked",
    "pdist",
    "silhouette_samples",
    "silhouette_score",
]

"""The textbook form of each algorithm: NumPy alone, float64 arithmetic, dense input, no shortcuts.

These functions share no code with the kernels. Read them to see what fastml computes, or run them to check a result.
"""

from fastml.reference.adaboost import adaboost_predict, adaboost_r2, adaboost_samme
from fastml.reference.apriori import apriori, association_rules, rule_measures
from fastml.reference.boosting import binned_boosting, boosting_scores, gradient_boosting
from fastml.reference.cart import cart, cart_apply, cart_predict, cart_pruning_path
from fastml.reference.feature_selection import mutual_info_classif, mutual_info_regression, r_regression
from fastml.reference.forest import bagged_trees, forest_average
from fastml.reference.information import conditional_entropy, entropy, gain_ratio, gini, information_gain
from fastml.reference.kmeans import kmeans, kmeans_plusplus, minibatch_step
from fastml.reference.linear_svm import linear_svm, linear_svm_objective
from fastml.reference.lpboost import lpboost, lpboost_vote
from fastml.reference.multiway import c45, id3, multiway_proba
from fastml.reference.neighbors import kneighbors, knn_probabilities, knn_regression, radius_neighbors
from fastml.reference.pairwise import (
    cosine_similarity,
    linear_kernel,
    pairwise_distances,
    pairwise_distances_argmin_min,
    pdist,
    polynomial_kernel,
    rbf_kernel,
    sigmoid_kernel,
)
from fastml.reference.platt import couple_pairs, platt_probability, platt_sigmoid
from fastml.reference.smo import smo, svc, svc_decisions, svc_predict, svc_votes, svr

__all__ = [
    "adaboost_predict",
    "adaboost_r2",
    "adaboost_samme",
    "apriori",
    "association_rules",
    "bagged_trees",
    "binned_boosting",
    "boosting_scores",
    "c45",
    "cart",
    "cart_apply",
    "cart_predict",
    "cart_pruning_path",
    "conditional_entropy",
    "cosine_similarity",
    "couple_pairs",
    "entropy",
    "forest_average",
    "gain_ratio",
    "gini",
    "gradient_boosting",
    "id3",
    "information_gain",
    "kmeans",
    "kmeans_plusplus",
    "kneighbors",
    "knn_probabilities",
    "knn_regression",
    "linear_kernel",
    "linear_svm",
    "linear_svm_objective",
    "lpboost",
    "lpboost_vote",
    "minibatch_step",
    "multiway_proba",
    "mutual_info_classif",
    "mutual_info_regression",
    "pairwise_distances",
    "pairwise_distances_argmin_min",
    "pdist",
    "platt_probability",
    "platt_sigmoid",
    "polynomial_kernel",
    "r_regression",
    "radius_neighbors",
    "rbf_kernel",
    "rule_measures",
    "sigmoid_kernel",
    "smo",
    "svc",
    "svc_decisions",
    "svc_predict",
    "svc_votes",
    "svr",
]

"""The textbook form of each algorithm: NumPy alone, float64 arithmetic, dense input, no shortcuts.

These functions share no code with the kernels. Read them to see what fastml computes, or run them to check a result.
"""

from fastml.reference.adaboost import adaboost_predict, adaboost_r2, adaboost_samme
from fastml.reference.apriori import apriori, association_rules, rule_measures
from fastml.reference.bayes import (
    bernoulli_nb,
    categorical_nb,
    class_moments,
    gaussian_nb,
    log_posterior,
    mixed_nb,
    multinomial_nb,
)
from fastml.reference.boosting import binned_boosting, boosting_scores, gradient_boosting
from fastml.reference.cart import cart, cart_apply, cart_predict, cart_pruning_path
from fastml.reference.cluster_scores import (
    adjusted_rand_score,
    calinski_harabasz_score,
    davies_bouldin_score,
    normalized_mutual_info_score,
    silhouette_samples,
)
from fastml.reference.dbscan import dbscan, dbscan_predict
from fastml.reference.denclue import denclue, denclue_predict, kernel_density
from fastml.reference.diana import diana, divisive_coefficient
from fastml.reference.feature_selection import mutual_info_classif, mutual_info_regression, r_regression
from fastml.reference.forest import bagged_trees, forest_average
from fastml.reference.genetic import Evolved, genetic_search
from fastml.reference.information import conditional_entropy, entropy, gain_ratio, gini, information_gain
from fastml.reference.kmeans import kmeans, kmeans_plusplus, minibatch_step
from fastml.reference.least_squares import RegressionSummary, least_squares, regression_summary
from fastml.reference.linear_svm import linear_svm, linear_svm_objective
from fastml.reference.linkage import cut_tree, lance_williams, linkage
from fastml.reference.logistic import logistic_objective, logistic_probabilities, logistic_regression
from fastml.reference.lpboost import lpboost, lpboost_vote
from fastml.reference.lvq import lvq
from fastml.reference.medoids import medoid_cost, pam_swap, swap_costs
from fastml.reference.mixture import Mixture, gaussian_mixture, mixture_expectation
from fastml.reference.multiway import c45, id3, multiway_proba
from fastml.reference.neighbors import kneighbors, knn_probabilities, knn_regression, radius_neighbors
from fastml.reference.network import Network, network_gradient, network_loss, network_output, train_network
from fastml.reference.optics import optics, optics_dbscan
from fastml.reference.pairwise import (
    cosine_similarity,
    gower_distances,
    linear_kernel,
    pairwise_distances,
    pairwise_distances_argmin_min,
    pdist,
    polynomial_kernel,
    rbf_kernel,
    sigmoid_kernel,
)
from fastml.reference.pca import PrincipalAxes, pca, pca_transform
from fastml.reference.platt import couple_pairs, platt_probability, platt_sigmoid
from fastml.reference.reinforcement import (
    QTable,
    action_values,
    policy_iteration,
    policy_values,
    q_learning,
    sarsa,
    value_iteration,
)
from fastml.reference.scores import (
    average_precision_score,
    confusion_matrix,
    log_loss,
    mean_absolute_error,
    mean_squared_error,
    precision_recall_curve,
    precision_recall_fscore,
    r2_score,
    roc_auc_score,
    roc_curve,
)
from fastml.reference.smo import smo, svc, svc_decisions, svc_predict, svc_votes, svr

__all__ = [
    "Evolved",
    "Mixture",
    "Network",
    "PrincipalAxes",
    "QTable",
    "RegressionSummary",
    "action_values",
    "adaboost_predict",
    "adaboost_r2",
    "adaboost_samme",
    "adjusted_rand_score",
    "apriori",
    "association_rules",
    "average_precision_score",
    "bagged_trees",
    "bernoulli_nb",
    "binned_boosting",
    "boosting_scores",
    "c45",
    "calinski_harabasz_score",
    "cart",
    "cart_apply",
    "cart_predict",
    "cart_pruning_path",
    "categorical_nb",
    "class_moments",
    "conditional_entropy",
    "confusion_matrix",
    "cosine_similarity",
    "couple_pairs",
    "cut_tree",
    "davies_bouldin_score",
    "dbscan",
    "dbscan_predict",
    "denclue",
    "denclue_predict",
    "diana",
    "divisive_coefficient",
    "entropy",
    "forest_average",
    "gain_ratio",
    "gaussian_mixture",
    "gaussian_nb",
    "genetic_search",
    "gini",
    "gower_distances",
    "gradient_boosting",
    "id3",
    "information_gain",
    "kernel_density",
    "kmeans",
    "kmeans_plusplus",
    "kneighbors",
    "knn_probabilities",
    "knn_regression",
    "lance_williams",
    "least_squares",
    "linear_kernel",
    "linear_svm",
    "linear_svm_objective",
    "linkage",
    "log_loss",
    "log_posterior",
    "logistic_objective",
    "logistic_probabilities",
    "logistic_regression",
    "lpboost",
    "lpboost_vote",
    "lvq",
    "mean_absolute_error",
    "mean_squared_error",
    "medoid_cost",
    "minibatch_step",
    "mixed_nb",
    "mixture_expectation",
    "multinomial_nb",
    "multiway_proba",
    "mutual_info_classif",
    "mutual_info_regression",
    "network_gradient",
    "network_loss",
    "network_output",
    "normalized_mutual_info_score",
    "optics",
    "optics_dbscan",
    "pairwise_distances",
    "pairwise_distances_argmin_min",
    "pam_swap",
    "pca",
    "pca_transform",
    "pdist",
    "platt_probability",
    "platt_sigmoid",
    "policy_iteration",
    "policy_values",
    "polynomial_kernel",
    "precision_recall_curve",
    "precision_recall_fscore",
    "q_learning",
    "r2_score",
    "r_regression",
    "radius_neighbors",
    "rbf_kernel",
    "regression_summary",
    "roc_auc_score",
    "roc_curve",
    "rule_measures",
    "sarsa",
    "sigmoid_kernel",
    "silhouette_samples",
    "smo",
    "svc",
    "svc_decisions",
    "svc_predict",
    "svc_votes",
    "svr",
    "swap_costs",
    "train_network",
    "value_iteration",
]

"""Genetic search on four problems whose answers are known: a function, a knapsack, a tour and a choice of columns."""

import numba
import numpy as np

from fastml.feature_selection import GeneticSelector
from fastml.genetic import minimize
from fastml.tree import DecisionTreeClassifier


@numba.njit  # so the whole search runs on all cores, with no call to Python
def rastrigin(x: np.ndarray) -> float:
    total = 0.0
    for gene in x:
        total += 10 + gene**2 - 10 * np.cos(2 * np.pi * gene)
    return total


found = minimize(rastrigin, [(-5.12, 5.12)] * 10, target=1e-3, random_state=0)
print(f"Rastrigin: {found.fun:.4f} after {found.nit} generations. The least of its many minima is 0.")

weights = np.array([23, 31, 29, 44, 53, 38, 63, 85, 89, 82])
worths = np.array([92, 57, 49, 68, 60, 43, 67, 84, 87, 72])


def loss(packed: np.ndarray) -> float:
    return -packed @ worths if packed @ weights <= 165 else np.nan  # NaN ranks last


found = minimize(loss, len(weights), genome="binary", random_state=0)
print(f"Knapsack: items {np.flatnonzero(found.x)}, worth {-found.fun:.0f} and of weight {found.x @ weights}.")

rng = np.random.default_rng(0)
towns = np.exp(2j * np.pi * rng.random(30))  # on a circle, so the shortest tour goes round it


def lengths(tours: np.ndarray) -> np.ndarray:
    return np.abs(towns[tours] - towns[np.roll(tours, 1, axis=-1)]).sum(axis=-1)


found = minimize(lengths, len(towns), genome="permutation", vectorized=True, random_state=0)
print(f"Tour: {found.fun / lengths(np.angle(towns).argsort()):.3f} times the shortest.")

X = rng.integers(2, size=(200, 8))
y = X[:, 1] ^ X[:, 4]  # neither column says anything alone
selector = GeneticSelector(DecisionTreeClassifier(), cv=3, random_state=0).fit(X, y)
print(f"Columns: {selector.get_support(indices=True)}, from {selector.n_subsets_} of the 255 subsets.")

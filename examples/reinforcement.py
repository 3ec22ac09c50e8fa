"""How much should a shop order each morning? Plan with the odds of the demand, or learn by trial and error."""

import numpy as np
from scipy.stats import binom

from fastml.reinforcement import policy_iteration, q_learning, value_iteration

SHELF, PRICE, COST, DELIVERY, STORAGE, DISCOUNT = 12, 5.0, 2.0, 6.0, 0.2, 0.95

# A state is the stock in the morning, and an action is the order. What does not fit on the shelf is lost.
n = SHELF + 1
P, R = np.zeros((n, n, n)), np.zeros((n, n, n))
for stock, order in np.ndindex(n, n):
    offered = min(stock + order, SHELF)
    for demand in range(9):
        left = max(offered - demand, 0)
        P[stock, order, left] += binom.pmf(demand, 8, 0.4)
        R[stock, order, left] = PRICE * (offered - left) - COST * order - DELIVERY * (order > 0) - STORAGE * left

policies = {
    "Value iteration": value_iteration(P, R, discount=DISCOUNT).policy,
    "Policy iteration": policy_iteration(P, R, discount=DISCOUNT).policy,
    "Q-learning": q_learning(P, R, discount=DISCOUNT, n_steps=5_000_000, random_state=0).policy,
    "Always filling the shelf": SHELF - np.arange(n),
}
for name, policy in policies.items():
    only = np.arange(n)[:, None], policy[:, None]  # a model with no other action gives the policy's own values
    profit = value_iteration(P[only], R[only], discount=DISCOUNT).values[0]
    print(f"{name} orders, by stock: {policy}")
    print(f"  discounted profit from an empty shelf: {profit:.2f}")

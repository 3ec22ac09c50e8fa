"""Genetic search, named by population and genes; and reinforcement learning, named by states and actions."""

from asv_bench.datasets import Data
from asv_bench.table.rows import add, other
from asv_bench.tasks import genetic, reinforcement

for data, form in [
    (Data("sphere", 100, 10, "f64"), "python"),
    (Data("sphere", 200, 30, "f64"), "vectorized"),
    (Data("knapsack", 100, 50, "i64"), "python"),
]:
    other(genetic.PACKAGES, genetic.load, data, f"genetic-{form}", generations=60, form=form)

for data, generations in [
    (Data("rastrigin", 50, 10, "f64"), 2000),
    (Data("sphere", 5000, 100, "f64"), 50),
    (Data("lattice", 200, 30, "i64"), 500),
    (Data("knapsack", 2000, 200, "i64"), 100),
    (Data("tour", 100, 30, "i64"), 1000),
    (Data("tour", 2000, 200, "i64"), 50),
]:
    add("genetic", 20, genetic.COMPILED, genetic.load, data, f"g{generations}", generations=generations)

for data, method in [(Data("grid", 144, 4, "f64"), "q_learning"), (Data("random", 100, 8, "f64"), "sarsa")]:
    add(
        "qlearning",
        20,
        reinforcement.LEARN,
        reinforcement.load,
        data,
        method,
        method=method,
        discount=0.9,
        n_steps=300_000,
    )

for data, method, discount in [
    (Data("random", 100, 4, "f64"), "value_iteration", 0.95),
    (Data("random", 1000, 10, "f64"), "value_iteration", 0.95),
    (Data("random", 1000, 10, "f64"), "policy_iteration", 0.99),
    (Data("grid", 90_000, 4, "f64"), "value_iteration", 0.95),
    (Data("grid", 10_000, 4, "f64"), "policy_iteration", 0.99),
]:
    add("planning", 2, reinforcement.PLAN, reinforcement.load, data, method, method=method, discount=discount)

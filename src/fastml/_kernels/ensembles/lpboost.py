"""LPBoost: the vote of stumps with the largest soft margin, by column generation.

The linear programme never sees single rows, only groups whose weights move together. Each round adds the stumps with
the largest edges, and splits the groups that lie on both sides of the margin. The two bounds that make the gap are
taken over all rows and all stumps.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from fastml._kernels.ensembles.exact import ExactTrees
from fastml._kernels.ensembles.quantiles import lower_quantile
from fastml._kernels.trees.forest import Forest
from fastml._runtime.launch import each_on_a_thread

MOST_NEW = 32  # stumps in a round: the best of each group of columns
IDLE_ROUNDS = 4  # after which a stump without weight is dropped, but only once
ROUNDING, LEAST_EDGE = 1e-9, 1e-7  # a smaller share of the weight is lost in the solver's tolerance
_NO_SEED = np.zeros(1, np.int64)


class Vote(NamedTuple):
    stumps: list[Forest]
    weights: np.ndarray
    margin: float
    objective: float
    nu: float
    gap: float
    n_rounds: int


class _Candidate(NamedTuple):
    stump: Forest
    margins: np.ndarray  # int8: 1 on the rows that it gets right, else -1
    edge: float
    cut: tuple[int, float]  # its column and threshold


def _price(trees: ExactTrees, labels: np.ndarray, costs: np.ndarray) -> list[_Candidate]:
    n_columns, found = len(trees.table.is_category), []
    for columns in np.array_split(np.arange(n_columns), min(n_columns, MOST_NEW)):
        stump, leaves = trees.grow(labels[None], costs, _NO_SEED, columns)
        is_right = stump.nodes.values[:, 0].argmax(axis=1).astype(np.int8).take(leaves[0]) == labels
        margins, root = 2 * is_right.view(np.int8) - np.int8(1), stump.nodes.routes[0]
        found.append(
            _Candidate(
                stump, margins, float((costs * margins).sum()), (root["feature"], np.nan_to_num(root["threshold"]))
            )
        )
    return found


def _differences(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row less -1, 0 or 1 times the one before, whichever leaves most zeros; and those factors.

    Stumps with nearby thresholds differ on few rows, so in their order this makes the programme sparse.
    """
    before = np.vstack([np.zeros_like(means[0]), means[:-1]])
    factors = np.array([0, 1, -1])[np.argmax([(means == sign * before).sum(axis=1) for sign in (0, 1, -1)], axis=0)]
    return means - factors[:, None] * before, factors


def _solve(
    means: np.ndarray, totals: np.ndarray, unit: float, nu: float | None
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """For each stump's mean margin in each group: the groups' costs, the stumps' weights, their edge and the margin.

    The unknowns are the costs, how far each stump's edge is below the limit, and the limit, all in this unit.
    """
    (n_stumps, n_groups), (changes, factors) = means.shape, _differences(means)
    totals, whole = totals / unit, totals.sum() / unit
    slacks = sparse.diags_array([np.ones(n_stumps), -1.0 * factors[1:]], offsets=[0, -1], shape=(n_stumps, n_stumps))
    rows = sparse.hstack([sparse.coo_array(changes), slacks, sparse.coo_array(factors[:, None] - 1.0)])
    bounds = np.column_stack([np.zeros(n_groups + n_stumps + 1), np.append(totals, np.full(n_stumps + 1, np.inf))])
    is_cost, sums = 1.0 * (np.arange(len(bounds)) < n_groups), np.zeros(n_stumps)
    if nu is None:
        aim, bounds[-1] = -is_cost, max(math.sqrt(whole / unit) / 4, whole * LEAST_EDGE)
    else:
        aim, bounds[-1, 0] = 1.0 * (np.arange(len(bounds)) == len(bounds) - 1), -np.inf
        rows, sums = sparse.vstack([rows, sparse.coo_array(is_cost[None])]), np.append(sums, nu * whole)
    solve = partial(linprog, A_eq=rows, b_eq=sums, bounds=bounds, options={"presolve": False})
    (result,) = each_on_a_thread(solve, [aim])  # so that Ctrl-C is seen meanwhile
    if not result.success:
        raise RuntimeError(f"The linear programme of LPBoost failed: {result.message}")
    costs, votes = result.x[:n_groups].clip(0, totals) * unit, result.lower.marginals[n_groups:-1]
    edges, votes = (means * costs).sum(axis=1), np.where(votes > ROUNDING, votes, 0)
    if not votes.any():  # no edge reaches the limit, so all rows are inside the margin
        return costs, 1.0 * (np.arange(n_stumps) == edges.argmax()), float(edges.max()), 1.0
    margin = 1 / votes.sum() if nu is None else float(result.eqlin.marginals[-1])
    return costs, votes / votes.sum(), float(edges.max()), margin


def boost(
    trees: ExactTrees, labels: np.ndarray, weights: np.ndarray, nu: float | None, tol: float, rounds: Iterable[int]
) -> Vote:
    """`labels` are 0 and 1 as int8, and the weights are positive with a mean of at least 1."""
    groups, whole = np.unique(labels, return_inverse=True)[1], float(weights.sum())
    kept, idle, dropped = dict[bytes, _Candidate](), dict[bytes, int](), set[bytes]()
    found, edge = _price(trees, labels, weights), -math.inf
    for number in rounds:
        kept |= {np.packbits(each.margins > 0).tobytes(): each for each in found if each.edge > edge}
        kept, totals = dict(sorted(kept.items(), key=lambda item: item[1].cut)), np.bincount(groups, weights)
        means = np.array([np.bincount(groups, weights * each.margins) for each in kept.values()]) / totals
        group_costs, votes, edge, margin = _solve(means, totals, whole / len(weights), nu)
        costs, voters = (
            (group_costs / totals)[groups] * weights,
            [each for each, vote in zip(kept.values(), votes, strict=True) if vote],
        )
        margins: Any = sum(vote * each.margins for each, vote in zip(voters, votes[votes > 0], strict=True))
        total, found = float(costs.sum()), _price(trees, labels, costs)
        best_margin = lower_quantile(margins, weights, min(total / whole, 1.0))
        objective = best_margin - float((weights * np.maximum(best_margin - margins, 0)).sum()) / total
        gap = max(max(each.edge for each in found) / total - objective, 0.0)
        result = Vote(
            [each.stump for each in voters], votes[votes > 0], best_margin, objective, total / whole, gap, number + 1
        )
        if gap <= max(tol, ROUNDING):
            break
        sides = 1 + (margins > margin + ROUNDING) * 1 - (margins < margin - ROUNDING)
        groups = np.unique(3 * groups + sides, return_inverse=True)[1]
        for key, vote in zip(list(kept), votes, strict=True):
            idle[key] = 0 if vote else idle.get(key, 0) + 1
            if idle[key] > IDLE_ROUNDS and key not in dropped:
                dropped.add(key)
                del kept[key]
    return result

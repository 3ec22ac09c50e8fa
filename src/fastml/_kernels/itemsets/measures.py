"""The measures of a rule, from counts, in forms that round once wherever the products are exact."""

import numpy as np

from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel

MEASURES = (
    *("antecedent support", "consequent support", "support", "confidence", "lift", "representativity", "leverage"),
    *("conviction", "zhangs_metric", "jaccard", "certainty", "kulczynski"),
)
(
    ANTECEDENT,
    CONSEQUENT,
    SUPPORT,
    CONFIDENCE,
    LIFT,
    REPRESENTATIVITY,
    LEVERAGE,
    CONVICTION,
    ZHANG,
    JACCARD,
    CERTAINTY,
    _,
) = range(12)
BLOCK = 8192


@inlined
def measure(which: int, both: float, antecedent: float, consequent: float, n: float) -> float:
    excess = both * n - antecedent * consequent
    if which == CONFIDENCE:
        return both / antecedent
    if which <= SUPPORT:
        return (antecedent if which == ANTECEDENT else consequent if which == CONSEQUENT else both) / n
    if which == LIFT:
        return both * n / (antecedent * consequent)
    if which == REPRESENTATIVITY:
        return 1.0
    if which == LEVERAGE:
        return excess / (n * n)
    if which == CONVICTION:
        return (n - consequent) * antecedent / (n * (antecedent - both)) if both < antecedent else np.inf
    if which == JACCARD:
        return both / (antecedent + consequent - both)
    if which == ZHANG:
        most = max(both * (n - antecedent), antecedent * (consequent - both))
        return excess / most if most else 0.0
    if which == CERTAINTY:
        return excess / (antecedent * (n - consequent)) if consequent != n else 0.0
    return both * (antecedent + consequent) / (2 * antecedent * consequent)


@parallel
def _fill_measures(
    team: np.ndarray, which: int, rules: np.ndarray, counts: np.ndarray, n: float, out: np.ndarray
) -> None:
    join(team)
    for block in claim(team):
        for at in range(np.uintp(block * BLOCK), np.uintp(min((block + 1) * BLOCK, len(out)))):
            both, antecedent = counts[np.uint32(rules[at, 0])], counts[np.uint32(rules[at, 1])]
            out[at] = measure(which, both, antecedent, counts[np.uint32(rules[at, 2])], n)


def measures(which: int, rules: np.ndarray, counts: np.ndarray, n: float) -> np.ndarray:
    """A rule is the nodes of both its sides, of its antecedent and of its consequent. `counts` are float64."""
    out = np.empty(len(rules))
    _fill_measures(count_blocks(len(out), BLOCK), 3 * len(out), which, rules, counts, n, out)
    return out

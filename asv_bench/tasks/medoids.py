"""k-medoids, from rows to medoids: a peer that wants a distance matrix pays for it."""

import numpy as np

from asv_bench.datasets import Data
from asv_bench.tasks.estimator import find
from asv_bench.tasks.exact import exact_distances
from asv_bench.workload import Case, Run, Task


def load(data: Data, k: int) -> Case:
    return Case(X=data.draw()[0], k=k)


def fastml(case: Case) -> Run:
    estimator = find("fastml", "cluster.KMedoids")
    return lambda: estimator(case.k, random_state=0).fit(case.X).medoid_indices_


def fasterpam(case: Case) -> Run:
    import kmedoids
    from sklearn.metrics import euclidean_distances

    return lambda: kmedoids.fasterpam(euclidean_distances(case.X), case.k, random_state=0).medoids


def loss(case: Case, medoids: np.ndarray) -> float:
    return float(exact_distances(case.X, case.X[medoids], "euclidean", {}).min(axis=1).sum())


def bar(case: Case) -> float:
    """FasterPAM's loss, with room for another local optimum."""
    return 1.01 * loss(case, fasterpam(case)())


FIT = Task({"fastml": fastml, "kmedoids": fasterpam}, loss, bar)

"""Forests and bagging. Each group of members trains on its own random share of the rows of all partitions."""

from typing import Any

import numpy as np
from scipy.sparse import issparse, vstack
from sklearn.base import clone

from fastml._dask.parts import Part, Parts, compute, constant, task
from fastml._inputs.examples import Examples, read_targets
from fastml._inputs.parameters import as_seed, check_count
from fastml._inputs.tables import Schema, learn_table
from fastml._inputs.targets import among_classes
from fastml._kernels.trees.forest import merge
from fastml._runtime.progress import steps

MOST_GROUPS, GROUPS_AT_ONCE = 64, 8
LEAST_ROWS = 20_000  # for a group, however small the partitions are


def _schema(part: Part) -> Schema:
    return learn_table(part.X)[1]


def _deal(part: Part, seed: int, share: float, groups: range) -> list[Any]:
    """Each group's rows. No row is in two groups until all are in one."""
    n = part.X.shape[0]
    lots, y, weights = np.random.default_rng([seed, part.number]).random(n), part.y, part.weights
    chosen = [np.flatnonzero((lots - group * share) % 1 < share) for group in groups]
    return [(_take(part.X, rows), _take(y, rows), None if weights is None else weights[rows]) for rows in chosen]


def _take(values: Any, rows: np.ndarray) -> Any:
    return values.iloc[rows] if hasattr(values, "iloc") else values.tocsr()[rows] if issparse(values) else values[rows]


def _piece(dealt: list[Any] | None, number: int) -> Any:
    return dealt and dealt[number]


def _join(pieces: list[Any]) -> Any:
    if pieces[0] is None:
        return None
    if hasattr(pieces[0], "iloc"):
        import pandas as pd

        return pd.concat(pieces)
    return vstack(pieces, format="csr") if issparse(pieces[0]) else np.concatenate(pieces)


def _train(job: Any, n_members: int, seed: int, *pieces: Any) -> Any:
    model, schema, classes = job
    X, y, weights = (_join(list(side)) for side in zip(*filter(None, pieces), strict=True))
    targets, weights, found, is_column = read_targets(y, weights, X.shape[0], classes is not None)
    if classes is not None:
        targets, found = among_classes(classes, found[0], targets[0])[None], [classes]
    examples = Examples(
        X if schema is None else schema.read(X, type(model).__name__), schema, targets, weights, found, is_column
    )
    return clone(model).set_params(n_estimators=n_members, random_state=seed).fit(examples, None)


def fit_ensemble(model: Any, parts: Parts) -> None:
    if model.oob_score or getattr(model, "warm_start", False):
        raise ValueError(
            "oob_score and warm_start are not available on Dask's collections. Hold some rows out instead."
        )
    parts.require_y()
    n_members, seed = check_count("n_estimators", model.n_estimators), as_seed(model.random_state)
    has_trees = not hasattr(model, "_template") or model._is_tree(model._template())
    schema: Any = parts.total(_schema, combine=Schema.united) if has_trees else None
    job = constant((clone(model).set_params(verbose=0), schema, parts.classes()[0] if model._classifies else None))
    share = min(max(*parts.lengths, LEAST_ROWS) / parts.shape[0], 1)
    n_groups, models = min(n_members, max(len(parts), 1), MOST_GROUPS), list[Any]()
    sizes, seeds = (
        np.diff(np.arange(n_groups + 1) * n_members // n_groups).tolist(),
        np.random.SeedSequence(seed).generate_state(n_groups).tolist(),
    )
    for wave in steps(-(-n_groups // GROUPS_AT_ONCE), type(model).__name__ if model.verbose else None):
        groups = range(wave * GROUPS_AT_ONCE, min((wave + 1) * GROUPS_AT_ONCE, n_groups))
        dealt = parts.each(_deal, seed, share, groups)
        models += compute(
            [
                task(_train, job, sizes[group], seeds[group], *(task(_piece, each, at) for each in dealt))
                for at, group in enumerate(groups)
            ]
        )
    fitted = {name: value for name, value in vars(models[0]).items() if name.startswith("_") or name.endswith("_")}
    for name in {"_others", "_columns", "estimators_features_"} & fitted.keys():
        fitted[name] = [member for each in models for member in vars(each)[name]]
    fitted |= {"_seeds": np.concatenate([each._seeds for each in models]), "_draws": ()}
    for name in ("_schema", "_grove", "n_features_in_"):
        del fitted[name]
    forest = merge([each._forest() for each in models]) if has_trees else None
    model._finish(parts.meta, Examples(parts.record, schema, np.empty(0), None, [], False), forest, **fitted)

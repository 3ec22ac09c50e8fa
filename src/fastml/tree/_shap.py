"""Fitted trees as the dictionary that `shap.TreeExplainer` takes."""

from typing import Any

import numpy as np

from fastml._inputs.columns import FAMILIES, NUMBERS
from fastml._kernels.trees.forest import Forest, tree_of


def shap_model(
    model: Any, forest: Forest, scales: Any = 1.0, base: np.ndarray | None = None, objective: str | None = None
) -> dict[str, Any]:
    """The model is `base` plus each tree's values times its scale. With a base, the trees take its outputs in turn."""
    for column, encoding in enumerate(model._schema.encodings):
        if not encoding.is_plain:
            name = model.feature_names_in_[column] if hasattr(model, "feature_names_in_") else column
            what = (
                "huge integers" if FAMILIES.get(encoding.kind) == NUMBERS else FAMILIES.get(encoding.kind, "categories")
            )
            raise ValueError(f"SHAP takes only numbers, but column {name!r} holds {what}. Encode it, and fit again.")
    trees = []
    for number, scale in enumerate(np.broadcast_to(scales, forest.n_trees)):
        tree = tree_of(forest, number)
        routes, values = tree.routes, tree.values.reshape(len(tree.routes), -1) * scale
        trees.append(
            {
                "children_left": routes["left"].copy(),
                "children_right": routes["right"].copy(),
                "children_default": np.where(routes["missing_left"], routes["left"], routes["right"]),
                "features": routes["feature"].copy(),
                "thresholds": routes["threshold"].copy(),
                "values": values if base is None else values * (np.arange(len(base)) == number % len(base)),
                "node_sample_weight": tree.weights.copy(),
            }
        )
    classifies = hasattr(model, "classes_")
    return {
        "trees": trees,
        "base_offset": 0.0 if base is None else base.item() if len(base) == 1 else base,
        "tree_output": "raw_value" if not classifies else "probability" if base is None else "log_odds",
        "objective": objective,
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
    }

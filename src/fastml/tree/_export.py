"""A fitted tree as indented text, or as IF ... THEN rules."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from fastml._inputs.parameters import check_count, check_flag
from fastml.tree._structure import Branch
from fastml.tree._wording import Wording, fitted_tree, on_one_line, quoted, rounded


def _walk(tree: Any, max_depth: float = math.inf, root: int = 0) -> Iterator[tuple[int, int, Branch]]:
    """Depth first, the branches of nodes down to `max_depth`, each after its node's depth and column."""
    stack = [(0, root, branch) for branch in reversed(tree.branches(root))]
    while stack:
        depth, node, branch = stack.pop()
        yield depth, int(tree.feature[node]), branch
        if depth < max_depth:
            stack += [(depth + 1, branch.child, below) for below in reversed(tree.branches(branch.child))]


def _is_leaf(tree: Any, node: int) -> bool:
    return not tree.branches(node)  # pruning by hand unlinks the children, and leaves `feature`


def _listed(texts: list[str]) -> str:
    return f"[{', '.join(texts)}]"


def _per_output(texts: list[str]) -> str:
    return texts[0] if len(texts) == 1 else _listed(texts)


def export_text(
    decision_tree: Any,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[Any] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """Draw a tree as indented text, in scikit-learn's format.

    Parameters
    ----------
    decision_tree : a fitted tree of `fastml.tree`
    feature_names : list of str, optional
        By default, the names of the columns in `fit`, or else feature_0, feature_1 and so on.
    class_names : list, optional
        In the order of `classes_`; with several outputs, a list for each.
    max_depth : int or None, default=10
        Branches below this depth are summed up in a line.
    spacing : int, default=3
        The width of an indent, less its bar.
    decimals : int, default=2
        A number gets more if it would show as zero, and a threshold if it would show as another of its column.
    show_weights : bool, default=False
        Whether a leaf shows the training weight of each class.

    Returns
    -------
    str

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_text
    >>> model = DecisionTreeClassifier().fit([["sun"], ["fog"], ["rain"], [None]], ["walk", "walk", "read", "read"])
    >>> print(export_text(model, feature_names=["sky"]), end="")
    |--- sky in {fog, sun}
    |   |--- class: walk
    |--- sky = rain or missing
    |   |--- class: read
    """
    tree = fitted_tree(decision_tree)
    deepest = math.inf if max_depth is None else check_count("max_depth", max_depth, 0)
    spacing, decimals = check_count("spacing", spacing), check_count("decimals", decimals, 0)
    show_weights = check_flag("show_weights", show_weights)
    shown = list(_walk(tree, deepest))
    wording = Wording(decision_tree, feature_names, class_names, (step[1:] for step in shown), decimals)

    def leaf(node: int) -> str:
        value = tree.value[node]
        if not wording.classes:
            return f"value: {_listed([rounded(mean, decimals) for mean in value[:, 0]])}"
        text = f"class: {_per_output([on_one_line(name) for name, _ in wording.likeliest(value)])}"
        if not show_weights:
            return text
        weights = [
            _listed([rounded(share * tree.weighted_n_node_samples[node], decimals) for share in row[: len(names)]])
            for names, row in zip(wording.classes, value, strict=True)
        ]
        return f"weights: {_per_output(weights)} {text}"

    lines = [] if shown else [(0, leaf(0))]
    for depth, column, branch in shown:
        lines.append((depth, wording.condition(column, branch, on_one_line(wording.names[column]), "> ")[0]))
        if _is_leaf(tree, branch.child):
            lines.append((depth + 1, leaf(branch.child)))
        elif depth == deepest:
            levels = 2 + max(step[0] for step in _walk(tree, root=branch.child))
            lines.append((depth + 1, f"truncated branch of depth {levels}"))
    return "".join(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n" for depth, text in lines)


def _both(earlier: Branch, later: Branch) -> Branch:
    """Two tests of one column as one. A later set of values comes from rows that passed the earlier."""
    return later._replace(
        above=max(earlier.above, later.above),
        up_to=min(earlier.up_to, later.up_to),
        missing=earlier.missing and later.missing,
    )


def _amount(number: float, decimals: int | None) -> str:
    if decimals is not None:
        return rounded(number, decimals)
    return f"{number:.2f}".rstrip("0").rstrip(".") if 1e4 <= abs(number) < 1e15 else f"{number:.6g}"


def _percent(share: float) -> str:
    """Only all is 100%."""
    texts = (f"{100 * share:.{digits}g}" for digits in range(3, 12))
    return next((text for text in texts if text != "100"), "100") + "%"


def _spread(criterion: str, impurity: float, decimals: int | None) -> str:
    impurity = max(impurity, 0.0)
    if criterion == "absolute_error":
        return f"mean absolute error {_amount(impurity, decimals)}"
    if criterion == "poisson":
        return f"mean deviance {_amount(2 * impurity, decimals)}"
    return f"standard deviation {_amount(math.sqrt(impurity), decimals)}"


def export_rules(
    decision_tree: Any,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[Any] | None = None,
    decimals: int | None = None,
) -> str:
    """Write a tree as rules, a line for each leaf, with one condition for each column on the way there.

    The support is the leaf's training weight and its share of the whole. The confidence is the predicted class's
    share of the leaf; a regression tree gives the spread of its targets, by its own criterion. A name or value that
    would be ambiguous is quoted as in Python. Rules mention only the categories and missing values that reached a
    split in `fit`: a row with others, or one that C4.5 divides among branches, matches no rule.

    Parameters
    ----------
    decision_tree : a fitted tree of `fastml.tree`
    feature_names, class_names
        As in `export_text`.
    decimals : int, optional
        Round as `export_text` does. By default, thresholds are exact but for the last bit of a float64.

    Returns
    -------
    str

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_rules
    >>> model = DecisionTreeClassifier().fit([[5], [8], [20], [35]], ["stay", "stay", "go", "stay"])
    >>> print(export_rules(model, feature_names=["heat"]), end="")
    IF heat <= 14 THEN stay  (support 2 = 50%, confidence 100%)
    IF 14 < heat <= 27.5 THEN go  (support 1 = 25%, confidence 100%)
    IF heat > 27.5 THEN stay  (support 1 = 25%, confidence 100%)
    """
    tree = fitted_tree(decision_tree)
    decimals = None if decimals is None else check_count("decimals", decimals, 0)
    steps = list(_walk(tree))
    wording = Wording(decision_tree, feature_names, class_names, (step[1:] for step in steps), decimals)
    names = list(map(quoted, wording.names))

    def rule(conditions: list[str], node: int) -> str:
        if wording.classes:
            best = wording.likeliest(tree.value[node])
            outcome = [quoted(name) for name, _ in best]
            quality = f"confidence {_per_output([_percent(share) for _, share in best])}"
        else:
            outcome = [_amount(mean, decimals) for mean in tree.value[node][:, 0]]
            quality = _spread(decision_tree.criterion, tree.impurity[node], decimals)
        weight = tree.weighted_n_node_samples[node]
        support = f"support {_amount(weight, None)} = {_percent(weight / tree.weighted_n_node_samples[0])}"
        return f"IF {' AND '.join(conditions)} THEN {_per_output(outcome)}  ({support}, {quality})\n"

    lines = [] if steps else [rule(["TRUE"], 0)]
    path: list[dict[int, tuple[Branch, str]]] = [{}]  # at each depth, the merged test of each column so far
    for depth, column, branch in steps:
        tests = path[depth]
        merged = _both(tests[column][0], branch) if column in tests else branch
        text, has_or = wording.condition(column, merged, names[column])
        path[depth + 1 :] = [tests | {column: (merged, f"({text})" if has_or else text)}]
        if _is_leaf(tree, branch.child):
            lines.append(rule([text for _, text in path[-1].values()], branch.child))
    return "".join(lines)

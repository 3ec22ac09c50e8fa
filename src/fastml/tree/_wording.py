"""A fitted tree's columns, values and conditions in the user's own terms."""

import datetime as dt
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal
from numbers import Real
from typing import Any

import numpy as np

from fastml._inputs.columns import TEMPORAL
from fastml._inputs.encodings import Encoding
from fastml.tree._structure import Branch

_WORDS = re.compile(r"[\w.+/&$%#@:?-]+( [\w.+/&$%#@:?-]+)*")
_RESERVED = re.compile(
    r"(?i)(^| )(if|and|or|then|is|in|missing)( |$)|^((?-i:None)|true|false|nan|-?inf|[-+]?[\d.]+(e[-+]?\d+)?)$"
)
_EXACT = Context(prec=1100)  # more digits than any float64 has


def on_one_line(value: Any) -> str:
    text = str(value)
    return text if text.isprintable() else repr(text)


def quoted(value: Any) -> str:
    """The value, in quotes if it could otherwise be taken for a number or for part of a rule."""
    if isinstance(value, dt.timedelta):
        return ("-" if value < dt.timedelta() else "") + str(abs(value)).replace(",", "")
    if isinstance(value, Real | Decimal | np.bool_ | dt.date | dt.time | np.datetime64):
        return str(value)
    text = str(value)
    return text if _WORDS.fullmatch(text) and not _RESERVED.search(text) else repr(text)


def rounded(number: float | Decimal, decimals: int) -> str:
    """With so many decimals; with two significant digits if that would show a number as zero which is not."""
    text = f"{number:.{decimals}f}"
    return text if float(text) or not number else f"{float(number):.2g}"


def _shortest(threshold: float, kind: str) -> Decimal:
    """The threshold without the noise of halving two binary fractions: 2.45 for 2.4499999999999997."""
    if kind == "float32":  # the values on either side are at least half a step away
        slack = float(abs(np.spacing(np.float32(threshold)))) / 4
    else:
        slack = math.ulp(threshold) * (kind == "number")
    texts = (f"{threshold:.{digits}g}" for digits in range(1, 13))
    return Decimal(next((text for text in texts if abs(float(text) - threshold) <= slack), repr(threshold)))


def _plain(number: Decimal) -> str:
    number = _EXACT.normalize(number)
    return f"{number:f}" if -6 < number.adjusted() < 40 else f"{number:e}"


def _word_thresholds(thresholds: Iterable[float], encoding: Encoding, decimals: int | None) -> dict[float, str]:
    """The text of each threshold of one column. Rounding never makes two of them look the same."""
    if encoding.kind in TEMPORAL:
        return {threshold: quoted(encoding.describe(threshold)) for threshold in thresholds}
    short = {threshold: _EXACT.add(encoding.origin, _shortest(threshold, encoding.kind)) for threshold in thresholds}
    if decimals is None:
        return {threshold: _plain(number) for threshold, number in short.items()}
    exact = {number: _EXACT.add(encoding.origin, Decimal(threshold)) for threshold, number in sorted(short.items())}
    numbers, texts = list(exact.values()), {}
    for at, (key, number) in enumerate(exact.items()):
        neighbours, digits = numbers[max(at - 1, 0) : at] + numbers[at + 1 : at + 2], decimals
        while any(rounded(other, digits) == rounded(number, digits) for other in neighbours):
            digits += 1
        texts[key] = rounded(number, digits)
    return {threshold: texts[number] for threshold, number in short.items()}


def _names(argument: str, given: Any, own: Sequence[Any]) -> list[Any]:
    if given is None:
        return list(own)
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{argument} must be a list of names, got {given!r}.")
    if len(names := list(given)) != len(own):
        raise ValueError(f"{argument} must contain {len(own)} elements, got {len(names)}.")
    return names


def fitted_tree(model: Any) -> Any:
    if not type(model).__module__.startswith("fastml.tree") and not hasattr(model, "_schema"):
        raise TypeError(f"decision_tree must be a fitted tree of fastml.tree, got {model!r}.")
    model._require_fitted()
    return model.tree_


class Wording:
    """`tests` are the columns and branches that will be shown. `classes` has a list for each output, if any."""

    def __init__(
        self,
        model: Any,
        feature_names: Any,
        class_names: Any,
        tests: Iterable[tuple[int, Branch]],
        decimals: int | None,
    ) -> None:
        self._encodings: list[Encoding] = model._schema.encodings
        numbered = [f"feature_{j}" for j in range(len(self._encodings))]
        self.names = _names("feature_names", feature_names, getattr(model, "feature_names_in_", numbered))
        self.classes: list[list[Any]] = []
        if hasattr(model, "classes_"):
            given, own = [class_names], [model.classes_]
            if model.n_outputs_ > 1:
                given, own = _names("class_names", class_names, model.classes_), model.classes_
            self.classes = [_names("class_names", *pair) for pair in zip(given, own, strict=True)]
        thresholds = defaultdict(set)
        for column, branch in tests:
            if branch.values is None and math.isfinite(branch.up_to):
                thresholds[column].add(float(branch.up_to))
        self._thresholds = {j: _word_thresholds(some, self._encodings[j], decimals) for j, some in thresholds.items()}

    def likeliest(self, shares: np.ndarray) -> list[tuple[Any, float]]:
        """For each output, the class that a node with these shares predicts, and its share."""
        return [(names[row.argmax()], float(row.max())) for names, row in zip(self.classes, shares, strict=True)]

    def condition(self, column: int, branch: Branch, name: str, greater: str = ">") -> tuple[str, bool]:
        """What leads down the branch, and whether that ends in "or missing"."""
        if branch.values == () or (branch.values is None and branch.above == math.inf):
            return f"{name} is missing", False
        text = self._comparison(column, branch, name, greater)
        return (f"{text} or missing", True) if branch.missing else (text, False)

    def _comparison(self, column: int, branch: Branch, name: str, greater: str) -> str:
        if branch.values is not None:
            values = [self._value(column, number) for number in branch.values]
            return f"{name} = {values[0]}" if len(values) == 1 else f"{name} in {{{', '.join(values)}}}"
        low, high = (self._thresholds.get(column, {}).get(bound) for bound in (branch.above, branch.up_to))
        if not low and not high:
            return f"{name} is not missing"
        if self._encodings[column].kind == "boolean":
            return f"{name} = {not high}"
        if low and high:
            return f"{low} < {name} <= {high}"
        return f"{name} <= {high}" if high else f"{name} {greater} {low}"

    def _value(self, column: int, number: float) -> str:
        encoding = self._encodings[column]
        if encoding.kind in ("float32", "number"):
            return str(np.float32(number) if encoding.kind == "float32" else float(number)).removesuffix(".0")
        return quoted(encoding.describe(float(number)))

"""How the values of one column become numbers, and back.

An error here is worded to follow "Column 'name' of X".
"""

import datetime as dt
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from fastml._inputs.columns import (
    DAY,
    EPOCH,
    EXACT_BELOW,
    FAMILIES,
    NUMBERS,
    SECOND,
    TEMPORAL,
    Column,
    as_one_dtype,
    in_nanoseconds,
    is_missing,
    kinds_among,
    name_kinds,
    spelled_out,
    zone_among,
)

FLOAT32_EXACT_TO = 2**24


@dataclass(frozen=True, eq=False)
class Encoding:
    """`kind` is "category", "empty" (no value in fit) or that of a column of numbers or times."""

    kind: str
    categories: np.ndarray | None = None
    origin: int = 0  # what the number 0 stands for; in seconds for times
    step: int = 1  # the precision of times, in nanoseconds
    zone: str | None = None

    @cached_property
    def is_plain(self) -> bool:
        """Whether numbers stand for themselves."""
        return self.kind == "empty" or (FAMILIES.get(self.kind) == NUMBERS and not self.origin)

    @cached_property
    def _codes(self) -> dict[Any, int]:
        assert self.categories is not None
        return {category: code for code, category in enumerate(self.categories.tolist())}

    @cached_property
    def _time_codes(self) -> dict[tuple[str, int], int]:
        """By family and nanoseconds, since equal times of different types need not compare equal."""
        kinds = ((min(kinds_among([category])), category, code) for category, code in self._codes.items())
        return {(FAMILIES[kind], in_nanoseconds(time)): code for kind, time, code in kinds if kind in TEMPORAL}

    @cached_property
    def _kinds(self) -> set[str]:
        return kinds_among(list(self._codes)) if self.kind == "category" else {self.kind}

    @cached_property
    def _families(self) -> set[str]:
        return {FAMILIES[kind] for kind in self._kinds}

    def _mismatch(self, kinds: set[str]) -> ValueError:
        had, mend = name_kinds(self._kinds), ""
        if self._kinds == {"object"}:
            had = f"{type(next(iter(self._codes))).__name__} objects"
            mend = " (with pd.cut and the same edges)" if had == "Interval objects" else ""
        return ValueError(
            f"holds {name_kinds(kinds)}, but it held {had} in fit. Convert it to {had}{mend}, with None or NaN where "
            "a value is missing, or fit again."
        )

    def _check(self, kind: str, zone: str | None) -> None:
        if FAMILIES[kind] not in self._families:
            raise self._mismatch({kind})
        if kind in TEMPORAL and (zone is None) != (self.zone is None):
            raise ValueError(
                f"has {f'the time zone {zone}' if zone else 'no time zone'}, but it had {self.zone or 'none'} in fit. "
                "Give it a zone both times, or neither."
            )

    def code(self, value: Any) -> float:
        """A category's code; NaN if it is missing or was not seen."""
        if (code := self._codes.get(value)) is not None:
            return code
        if is_missing(value):
            return math.nan
        self._check(kind := min(kinds_among([value])), zone_among([value]))
        return self._time_code(kind, in_nanoseconds(value)) if kind in TEMPORAL else math.nan

    def _time_code(self, kind: str, nanoseconds: int) -> float:
        return self._time_codes.get((FAMILIES[kind], nanoseconds), math.nan)

    def encode(self, column: Column) -> np.ndarray:
        """The column's numbers, in a dtype that casts safely to float32 only if they all fit it."""
        if self.kind != "category" and column.kind == "category":
            column = spelled_out(column)
        if column.is_empty() or (self.kind == "empty" and FAMILIES.get(column.kind) != NUMBERS):
            return np.full(len(column.values), np.nan, np.float32)
        if self.kind != "empty" and column.kind in FAMILIES:
            self._check(column.kind, column.zone)
        if self.categories is not None:
            indices, levels = indexed(column)
            code = partial(self._time_code, column.kind) if column.kind in TEMPORAL else self.code
            dtype = np.float32 if len(self.categories) <= FLOAT32_EXACT_TO else np.float64
            return np.array([*map(code, levels), math.nan], dtype).take(indices)
        if column.kind not in FAMILIES:
            raise self._mismatch(kinds_among(column.levels))
        numbers = relative(column.values, self.origin)
        if column.nanos is not None:
            numbers = numbers + column.nanos / SECOND
        return numbers if column.missing is None else np.where(column.missing, np.float32("nan"), numbers)

    def may_merge(self, numbers: np.ndarray) -> bool:
        """Whether distinct integers or times may have become the same among these numbers."""
        if self.kind != "integer" and self.kind not in TEMPORAL:
            return False
        return max(-float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))) >= _reach(self.kind, self.step)

    def describe(self, number: float) -> Any:
        if math.isnan(number):
            return None
        if self.categories is not None:
            return self.categories.item(int(number))
        if self.kind in TEMPORAL:
            steps = round(Fraction(number) * SECOND / self.step)
            seconds, nanos = divmod(steps * self.step, SECOND)
            steps -= seconds + nanos / SECOND > number
            return _time_value(self.kind, self.origin * SECOND + steps * self.step, self.zone)
        if self.kind == "boolean" and number in (0, 1):
            return bool(number)
        return self.origin + (int(number) if self.kind == "integer" and number.is_integer() else number)


def learn_encoding(column: Column) -> Encoding:
    if column.is_empty():
        return Encoding("empty")
    if column.kind in ("category", "objects"):
        categories = _sorted_categories(column)
        zone = zone_among(categories.tolist()) if type(categories[0]) is not str else None
        return Encoding("category", categories, zone=zone)
    if column.kind == "integer" and column.values.dtype.kind != "f":
        return Encoding("integer", origin=_origin(column, 1))
    if column.kind not in TEMPORAL:
        return Encoding(column.kind)
    step = DAY * SECOND if column.kind == "date" else SECOND
    if column.nanos is not None and (nanos := column.present(column.nanos)).any():
        step = next(step for step in (10**6, 10**3, 1) if not (nanos % step).any())
    return Encoding(column.kind, origin=_origin(column, step), step=step, zone=column.zone)


def united(earlier: Encoding, later: Encoding) -> Encoding:
    """For a column that comes in chunks: the earlier encoding, with any categories that the later one adds."""
    if "empty" in (earlier.kind, later.kind):
        return later if earlier.kind == "empty" else earlier
    if (earlier.categories is None) != (later.categories is None):
        raise earlier._mismatch(later._kinds)
    earlier._check(min(later._kinds), later.zone)
    if earlier.categories is None or later.categories is None:
        return earlier if earlier.kind == later.kind or earlier.kind in TEMPORAL else replace(earlier, kind="number")
    levels = earlier.categories.tolist() + later.categories.tolist()
    return learn_encoding(Column("category", np.arange(len(levels)), levels=levels))


def _reach(kind: str, step: int) -> int:
    """How far from the origin values stay distinct. Half as far for times, whose fraction of a second is rounded."""
    return EXACT_BELOW if kind == "integer" else EXACT_BELOW // 2 * min(step, SECOND) // SECOND


def _origin(column: Column, step: int) -> int:
    """A number that has all the values within reach, 0 if that will do; failing that, their median.

    Integers take the median only if it parts some that 0 merges, and merges none that 0 parts.
    """
    integers, reach = column.present(column.values), _reach(column.kind, step)
    lowest, highest = int(integers.min()), int(integers.max())
    if max(-lowest, highest) < reach:
        return 0
    if highest - lowest < 2 * reach - 2:
        return (lowest + highest) // 2
    ordered = np.sort(integers)
    median = int(ordered[len(ordered) // 2])
    if column.kind != "integer":
        return median
    by_zero, by_median = (np.diff(relative(ordered, origin).astype(np.float64)) > 0 for origin in (0, median))
    return median if (by_median > by_zero).any() and (by_median >= by_zero).all() else 0


def relative(values: np.ndarray, origin: int) -> np.ndarray:
    """`values - origin`, rounded once and without overflow."""
    if values.dtype == object:
        return (values - origin).astype(np.float64)
    if not origin:
        return values
    if values.dtype.kind == "f" or values.itemsize < 8:
        return values.astype(np.float64) - float(origin) - (origin - int(float(origin)))
    high, low = divmod(origin, 2**32)
    return ((values >> 32) - float(high)) * 2.0**32 + ((values & (2**32 - 1)) - float(low))


def _sorted_categories(column: Column) -> np.ndarray:
    kinds = kinds_among(column.levels)
    if kinds == {"text"}:
        return np.array(sorted({level for level in column.levels if isinstance(level, str)}), object)
    if column.kind == "objects" and len({FAMILIES[kind] for kind in kinds}) > 1:
        raise ValueError(
            f"mixes {name_kinds(kinds)}. Convert its values to one type, with None or NaN where one is missing."
        )
    ordered = sorted({level for level in column.levels if not is_missing(level)}, key=repr)
    with suppress(TypeError):  # values with no order of their own keep that of their text
        ordered = sorted(ordered)
    return as_one_dtype(ordered) if len(kinds) == 1 else np.fromiter(ordered, object, len(ordered))


def indexed(column: Column) -> tuple[np.ndarray, Any]:
    """Any column as indices into a list of the user's values, or for times of their nanoseconds."""
    if column.kind in ("category", "objects"):
        return column.values, column.levels
    values = column.values
    if column.kind in TEMPORAL:
        values = values.astype(object) * SECOND + (0 if column.nanos is None else column.nanos.astype(object))
    distinct, found = np.unique(column.present(values), return_inverse=True)
    indices = np.full(len(values), -1)
    indices[slice(None) if column.missing is None else ~column.missing] = found
    return indices, distinct.tolist()


def _time_value(kind: str, nanoseconds: int, zone: str | None) -> Any:
    """A value of the standard library's, or NumPy's where that cannot hold it."""
    micros, rest = divmod(nanoseconds, 1000)
    numpy_type: Any = np.datetime64 if kind in ("date", "datetime") else np.timedelta64
    if rest:
        return numpy_type(nanoseconds, "ns")
    try:
        if kind == "duration":
            return dt.timedelta(microseconds=micros)
        moment = EPOCH + dt.timedelta(microseconds=micros)
        if kind != "datetime":
            return moment.date() if kind == "date" else moment.time()
        return moment if zone is None else moment.replace(tzinfo=dt.UTC).astimezone(_time_zone(zone))
    except OverflowError:
        return numpy_type(nanoseconds // SECOND, "s")


def _time_zone(name: str) -> dt.tzinfo:
    with suppress(ValueError):
        return dt.datetime.strptime(name.removeprefix("UTC"), "%z").tzinfo or dt.UTC
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):  # a zone that this system lacks
        return dt.UTC

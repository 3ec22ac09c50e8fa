"""One column of a raw table, in a form that no longer depends on where it came from."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import count
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.primitives.objects import Numbering

EXACT_BELOW = 2**53  # float64 holds every integer of a smaller size
SECOND = 10**9  # in nanoseconds
DAY = 86_400  # in seconds
EPOCH = dt.datetime(1970, 1, 1)
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
HASHED_FROM = 1000  # fewer fixed-width strings are quicker through a dict
NUMBERED_FROM = 2000
HASH_BITS = 14

NUMBERS, DATES = "numbers", "dates"
# What each kind of value is called in errors. Kinds of one name stand in for each other.
FAMILIES = {
    **dict.fromkeys(["boolean", "integer", "float32", "number"], NUMBERS),
    **dict.fromkeys(["date", "datetime"], DATES),
    "duration": "durations",
    "time": "times of day",
    "text": "text",
    "bytes": "bytes",
    "object": "objects",
}
TEMPORAL = ("date", "datetime", "duration", "time")
_KINDS_OF_TYPES: list[tuple[Any, str]] = [  # subclasses come first: np.timedelta64 counts as an integer
    (str, "text"),
    (bytes, "bytes"),
    (dt.datetime | np.datetime64, "datetime"),
    (dt.date, "date"),
    (dt.timedelta | np.timedelta64, "duration"),
    (dt.time, "time"),
    (bool | np.bool_, "boolean"),
    (Integral, "integer"),
    (np.float32, "float32"),
    (Real | Decimal, "number"),
]


class Column(NamedTuple):
    """By `kind`, the values are numbers, whole seconds, or indices into `levels` (-1 where missing).

    Indices have the kind "category" if the user declared them, and "objects" if they were counted off here.
    """

    kind: str
    values: np.ndarray
    missing: np.ndarray | None = None  # besides any NaN among the values
    nanos: np.ndarray | None = None  # past the whole second
    zone: str | None = None
    levels: Sequence[Any] = ()  # may repeat, and may be missing values

    def is_empty(self) -> bool:
        if self.kind in ("category", "objects"):
            return all(map(is_missing, self.levels))
        if self.values.dtype.kind == "f":
            return bool(np.isnan(self.values[0]) and np.isnan(self.values).all())
        return self.missing is not None and bool(self.missing.all())

    def present(self, part: np.ndarray) -> np.ndarray:
        return part if self.missing is None else part[~self.missing]


def is_missing(value: Any) -> bool:
    same = value == value  # NaN and NaT are not; pandas' NA does not say
    return value is None or not isinstance(same, bool | np.bool_) or not same


@lru_cache(maxsize=256)
def kind_of(cls: Any) -> str:
    if issubclass(cls, complex | np.complexfloating):
        raise ValueError("holds complex numbers. Complex data not supported.")
    return next((kind for types, kind in _KINDS_OF_TYPES if issubclass(cls, types)), "object")


def kinds_among(values: Sequence[Any]) -> set[str]:
    """The kinds of the values that are not missing."""
    types: set[Any] = {type(value) for value in values if type(value) is str or not is_missing(value)}
    return {kind_of(cls) for cls in types}


def name_kinds(kinds: set[str]) -> str:
    return " and ".join(sorted({FAMILIES[kind] for kind in kinds}))


def as_one_dtype(values: list[Any]) -> np.ndarray:
    """An array of numbers if one dtype holds them all exactly, and otherwise of objects."""
    objects = np.fromiter(values, object, len(values))
    if all(issubclass(cls, int | float | np.bool_ | np.integer | np.floating) for cls in set(map(type, values))):
        plain = [value.item() if isinstance(value, np.generic) else value for value in values]  # these compare exactly
        if (numbers := np.array(values)).tolist() == plain:
            return numbers
    return objects


def zone_name(zone: Any) -> str | None:
    """A zone's key, or a fixed offset such as "UTC+05:30"."""
    if isinstance(zone, dt.tzinfo) and not hasattr(zone, "key") and (offset := zone.utcoffset(None)) is not None:
        zone = dt.timezone(offset)
    return None if zone is None else str(zone)


def zone_among(values: Sequence[Any]) -> str | None:
    """That of the first of the dates and times. All must have one, or none."""
    times = (value for value in values if not is_missing(value) and kind_of(value.__class__) in TEMPORAL)
    zones = [getattr(value, "tzinfo", None) for value in times]
    if len({zone is None for zone in zones}) > 1:
        raise ValueError("mixes times with and without a time zone. Give all of them a zone, or none.")
    return zone_name(zones[0]) if zones else None


def from_numbers(values: np.ndarray, missing: np.ndarray | None = None) -> Column:
    return Column(number_kind(values.dtype), values, missing)


def number_kind(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "float32" if dtype.itemsize <= 4 else "number"
    return "boolean" if dtype.kind == "b" else "integer"


def from_ticks(kind: str, ticks: np.ndarray, unit: str, missing: np.ndarray | None, zone: str | None = None) -> Column:
    if unit in ("D", "s"):
        return Column(kind, ticks * np.int64(DAY if unit == "D" else 1), missing, zone=zone)
    per_second = TICKS_PER_SECOND[unit]
    seconds = ticks // np.int64(per_second)
    return Column(kind, seconds, missing, (ticks - seconds * per_second) * (SECOND // per_second), zone)


def from_codes(codes: np.ndarray, levels: Sequence[Any]) -> Column:
    """A declared categorical, without the levels that no row has."""
    codes, used = codes.astype(np.intp, copy=False), np.zeros(len(levels) + 1, bool)
    used[codes] = True
    return Column(
        "category", codes, levels=[level if kept else None for level, kept in zip(levels, used, strict=False)]
    )


def from_array(values: np.ndarray) -> Column:
    letter = values.dtype.kind
    if letter in "biuf":
        return from_numbers(values)
    if letter in "mM":
        unit = np.datetime_data(values.dtype)[0]
        kind = "duration" if letter == "m" else "date" if unit in ("Y", "M", "W", "D") else "datetime"
        if unit not in TICKS_PER_SECOND:
            unit = "ns" if unit in ("ps", "fs", "as") else "s"
        missing = np.isnat(values)
        ticks = values.astype(f"{letter}8[{unit}]", copy=False).view(np.int64)
        return from_ticks(kind, ticks, unit, missing if missing.any() else None)
    if letter in "US" and len(values) >= HASHED_FROM and values.itemsize:
        return _from_fixed_width(np.ascontiguousarray(values))
    return from_objects(values.tolist())


def _from_fixed_width(strings: np.ndarray) -> Column:
    """Each slot of a hash table names one row's string. Only rows that differ from it become Python objects."""
    letters: Any = strings.view(np.uint32 if strings.itemsize % 4 == 0 else np.uint8).reshape(len(strings), -1)
    multipliers = np.cumprod(np.full(letters.shape[1], 0x9E3779B1, np.uint32), dtype=np.uint32)
    slots = (np.einsum("ij,j->i", letters, multipliers) >> (32 - HASH_BITS)).astype(np.intp)
    owners = np.full(2**HASH_BITS, -1)
    owners[slots] = np.arange(len(strings))
    taken = owners >= 0
    codes, levels = (taken.cumsum() - 1).take(slots), strings[owners[taken]]
    other_levels: list[Any] = []
    if (differs := levels.take(codes).view(letters.dtype) != letters.ravel()).any():
        rest = differs.reshape(letters.shape).any(axis=1)
        other_codes, other_levels = count_off(strings[rest].tolist())
        codes[rest] = other_codes + len(levels)
    return Column("objects", codes, levels=levels.tolist() + other_levels)


def count_off(values: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    codes: dict[Any, int] = defaultdict(count().__next__)
    try:
        if len(values) < NUMBERED_FROM:
            return np.fromiter(map(codes.__getitem__, values), np.intp, len(values)), list(codes)
        (numbering := Numbering(len(values))).extend([values])
        return numbering.result()[0].astype(np.intp), list(numbering.numbers)
    except TypeError as error:
        raise TypeError(
            f"holds a value that cannot be a category ({error}). Each value in the X argument must be a string, "
            "a number, a date or another hashable value."
        ) from None


def from_objects(values: Sequence[Any]) -> Column:
    if type(values[0]) is not str:
        types = set(map(type, values)) - {type(None)}
        if all(FAMILIES[kind_of(cls)] == NUMBERS for cls in types):
            return _from_number_objects(values, types)
    codes, levels = count_off(values)
    return spelled_out(Column("objects", codes, levels=levels))


def spelled_out(column: Column) -> Column:
    """Indices as the numbers or times that they stand for; unchanged if the levels are anything else."""
    if type(next(iter(column.levels), None)) is str:
        return column
    kinds = kinds_among(column.levels)
    if len({FAMILIES[kind] for kind in kinds}) != 1 or kinds & {"text", "bytes", "object"}:
        return column
    levels = [None if is_missing(level) else level for level in (*column.levels, None)]
    few = _from_time_objects(levels, kinds) if kinds.issubset(TEMPORAL) else from_objects(levels)
    values, missing, nanos = (None if part is None else part.take(column.values) for part in few[1:4])
    assert values is not None
    return Column(few.kind, values, missing, nanos, few.zone)


def parsed(column: Column) -> Column:
    """As numbers if every text in it spells one; otherwise unchanged."""
    if column.kind != "objects":
        return column
    try:
        levels = [_number(level) if isinstance(level, str | bytes) else level for level in column.levels]
    except ValueError:
        return column
    numbers = spelled_out(column._replace(levels=levels))
    return numbers if numbers.kind != "objects" or numbers.is_empty() else column


def _number(text: str | bytes) -> float:
    text = (text.decode() if isinstance(text, bytes) else text).strip()
    if "_" in text:  # Python would take the code "1_2" for 12
        raise ValueError(text)
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def _from_number_objects(values: Sequence[Any], types: set[type]) -> Column:
    try:
        numbers = np.array(values, np.float64)
    except OverflowError:
        raise ValueError("holds a number too large for float64. Scale it down.") from None
    missing = np.isnan(numbers)
    if len(types) > 1 and missing.any():  # a NaN among integers does not make them floats
        types = set(map(type, np.array(values, object)[~missing]))
    kinds = set(map(kind_of, types))
    kind = kinds.pop() if len(kinds) == 1 else "number"
    if kind == "integer" and np.nanmax(np.abs(numbers)) >= EXACT_BELOW:
        exact = [0 if absent else int(value) for value, absent in zip(values, missing, strict=True)]
        return Column(kind, np.array(exact, object), missing)
    return Column(kind, numbers)


def in_nanoseconds(value: Any) -> int:
    if isinstance(value, np.datetime64 | np.timedelta64):
        one = from_array(np.array([value]))
        return int(one.values[0]) * SECOND + (0 if one.nanos is None else int(one.nanos[0]))
    if hasattr(value, "to_numpy"):  # pandas' scalars have nanoseconds
        return in_nanoseconds(value.to_numpy())
    if isinstance(value, dt.time):
        value = dt.datetime.combine(EPOCH, value)
    if isinstance(value, dt.datetime):
        value = value.replace(tzinfo=None) - EPOCH - (value.utcoffset() or dt.timedelta())
    elif isinstance(value, dt.date):
        value -= EPOCH.date()
    return value // dt.timedelta(microseconds=1) * 1000


def _from_time_objects(values: list[Any], kinds: set[str]) -> Column:
    seconds, nanos = np.array(
        [(0, 0) if value is None else divmod(in_nanoseconds(value), SECOND) for value in values]
    ).T
    missing = np.array([value is None for value in values])
    return Column("datetime" if len(kinds) > 1 else min(kinds), seconds, missing, nanos, zone_among(values))

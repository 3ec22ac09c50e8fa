"""Checks of single parameters."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_count(name: str, value: Any, least: int = 1) -> int:
    if type(value) is not int and (not isinstance(value, Integral) or isinstance(value, bool)):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value!r}.")
    return int(value)


def check_size(name: str, value: Any) -> float:
    """A number that is not negative."""
    if type(value) is not float and not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if not float(value) >= 0:
        raise ValueError(f"{name} must be at least 0, got {value!r}.")
    return float(value)


def check_rate(name: str, value: Any, may_be_zero: bool = False) -> float:
    """A finite number above 0."""
    if (rate := check_size(name, value)) == np.inf or not (rate or may_be_zero):
        raise ValueError(f"{name} must be finite{'' if may_be_zero else ' and above 0'}, got {value!r}.")
    return rate


def check_finite(name: str, value: Any) -> float:
    if type(value) is not float and not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if not np.isfinite(number := float(value)):
        raise ValueError(f"{name} must be finite, got {value!r}.")
    return number


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_share(name: str, value: Any, most: float = 1.0, closed: str = "right") -> float:
    """A number between 0 and `most`. `closed` names the ends that are allowed: "both", "right" or "neither"."""
    share = check_size(name, value)
    if share > most or (share == 0 and closed != "both") or (share == most and closed == "neither"):
        low, high = "[" if closed == "both" else "(", ")" if closed == "neither" else "]"
        raise ValueError(f"{name} must be in {low}0, {most:g}{high}, got {value!r}.")
    return share


def as_random(seed: Any) -> np.random.RandomState:
    """The generator that scikit-learn would use for this `random_state`."""
    if seed is None or seed is np.random:
        return np.random.mtrand._rand
    if isinstance(seed, np.random.RandomState):
        return seed
    return np.random.RandomState(check_seed(seed))


def check_seed(seed: Any) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise ValueError(f"random_state must be None, an integer from 0 to 2**32 - 1 or a RandomState; got {seed!r}.")
    return int(seed)


def as_seed(seed: Any) -> int:
    """A seed for the kernels' own streams. An integer stands for itself: making a generator takes 0.2 ms."""
    return check_seed(seed) if isinstance(seed, Integral) else int(as_random(seed).randint(2**32, dtype=np.int64))

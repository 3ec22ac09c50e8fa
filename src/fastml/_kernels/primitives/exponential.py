"""Logarithms and powers of two on float64 vectors, to a few units in the last place. Numba has only scalar ones."""

import math

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import Vec
from fastml._runtime.compile import inlined

_MANTISSA_BITS, _BIAS = 52, 1023
_MANTISSA = 2**_MANTISSA_BITS - 1
_ONE, _ROOT_HALF, _TWO_TO_52 = (int(np.float64(x).view(np.int64)) for x in (1, math.sqrt(0.5), 2**52))
# Taylor coefficients, highest first: of log2((1 + z) / (1 - z)) / z in z^2, and of 2^x.
_LOG_TERMS = tuple(2 / math.log(2) / n for n in range(21, 0, -2))
_EXP_TERMS = tuple(math.log(2) ** n / math.factorial(n) for n in range(13, -1, -1))


@inlined
def polynomial(x: Vec, terms: tuple[float, ...]) -> Vec:
    value = x * terms[0] + terms[1]
    for term in terms[2:]:
        value = value * x + term
    return value


@inlined
def log2(x: Vec) -> Vec:
    """For positive, normal x."""
    shifted = simd.reinterpret(x, np.int64) + (_ONE - _ROOT_HALF)  # so that the mantissa lies about 1
    mantissa = simd.reinterpret((shifted & _MANTISSA) + _ROOT_HALF, np.float64)
    exponent = simd.reinterpret((shifted >> _MANTISSA_BITS) | _TWO_TO_52, np.float64) - (2.0**52 + _BIAS)
    z = (mantissa - 1) / (mantissa + 1)
    return exponent + z * polynomial(z * z, _LOG_TERMS)


@inlined
def exp2(x: Vec) -> Vec:
    """For x below 1023; results below the normal numbers are 0."""
    x = simd.maximum(x, -_BIAS)
    whole = simd.round_even(x)
    scale = simd.reinterpret(simd.reinterpret(whole + (2.0**52 + _BIAS), np.int64) << _MANTISSA_BITS, np.float64)
    return scale * polynomial(x - whole, _EXP_TERMS)

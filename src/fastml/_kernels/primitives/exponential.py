"""Logarithms, powers of two and tanh on vectors, to a few units in the last place. Numba has only scalar ones."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from fastml._kernels.primitives import simd
from fastml._kernels.primitives import vector_ir as v
from fastml._kernels.primitives.simd import Vec
from fastml._runtime.compile import inlined

_MANTISSA_BITS, _BIAS = 52, 1023
_MANTISSA = 2**_MANTISSA_BITS - 1
_ONE, _ROOT_HALF, _TWO_TO_52 = (int(np.float64(x).view(np.int64)) for x in (1, math.sqrt(0.5), 2**52))
# Taylor coefficients, highest first: of log2((1 + z) / (1 - z)) / z in z^2, of 2^x, and of tanh(x) / x in x^2.
_LOG_TERMS = tuple(2 / math.log(2) / n for n in range(21, 0, -2))
_EXP_TERMS = tuple(math.log(2) ** n / math.factorial(n) for n in range(13, -1, -1))
_TANH_TERMS = (-1382 / 155925, 62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1.0)


@inlined
def polynomial(x: Vec, terms: tuple[float, ...]) -> Vec:
    value = x * terms[0] + terms[1]
    for term in terms[2:]:
        value = value * x + term
    return value


@inlined
def log2(x: Vec) -> Vec:
    """For positive, normal x in float64."""
    shifted = simd.reinterpret(x, np.int64) + (_ONE - _ROOT_HALF)  # so that the mantissa lies about 1
    mantissa = simd.reinterpret((shifted & _MANTISSA) + _ROOT_HALF, np.float64)
    exponent = simd.reinterpret((shifted >> _MANTISSA_BITS) | _TWO_TO_52, np.float64) - (2.0**52 + _BIAS)
    z = (mantissa - 1) / (mantissa + 1)
    return exponent + z * polynomial(z * z, _LOG_TERMS)


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """For float32 or float64 lanes whose results are below the largest power of two. Those below the least are 0."""
    info = np.finfo(x.dtype.name)
    bias, terms = info.maxexp - 1, _EXP_TERMS if info.bits == 64 else _EXP_TERMS[-7:]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def lanes(value: float, kind: Any = args[0].type) -> Any:
            return kind([value] * x.lanes)

        power, rounder = v.greater(builder, args[0], lanes(-bias)), lanes(1.5 * 2.0**info.nmant + bias)
        rounded = builder.fadd(power, rounder)  # its lowest bits are the biased exponent
        fraction, value = builder.fsub(power, builder.fsub(rounded, rounder)), lanes(terms[0])
        for term in terms[1:]:
            value = v.call_lanewise(builder, "fmuladd", value, fraction, lanes(term))
        words = ir.VectorType(ir.IntType(info.bits), x.lanes)
        scale = builder.shl(builder.bitcast(rounded, words), lanes(info.nmant, words))
        return builder.fmul(value, builder.bitcast(scale, value.type))

    return x(x), emit


@inlined
def tanh(x: Vec) -> Vec:
    size = simd.absolute(x)
    small = exp2(size * (-2 / math.log(2)))
    far = (1 - small) / (1 + small)
    return simd.select(size > 1 / 16, simd.select(x < 0, 0 - far, far), x * polynomial(x * x, _TANH_TERMS))

"""The operators under their names. `mul` also defines `*` and `@` between two composites."""

from __future__ import annotations

from typing import Any, TypeAlias

from ripstop.lib.authoring import Float, Int, Mat, OtherMat, Quat, Scalar, Transform, Vec, builtin
from ripstop.lib.matrices import matrix_times_matrix, matrix_times_vector, vector_times_matrix
from ripstop.lib.patterns import IntMat, IntVec
from ripstop.lib.quaternions import hamilton_product
from ripstop.lib.transforms import transform_multiply

__all__ = [
    "add", "bit_and", "bit_or", "bit_xor", "div", "div_approx", "floordiv", "invert", "lshift",
    "mod", "mul", "neg", "pos", "rshift", "sub", "unot", "value",
]  # fmt: skip

Numeric: TypeAlias = Scalar | Vec | Mat | Quat | Transform
Bits: TypeAlias = Int | IntVec | IntMat


@builtin
def add(a: Numeric, b: Numeric) -> Numeric:
    """`a + b`."""
    return a + b


@builtin
def sub(a: Numeric, b: Numeric) -> Numeric:
    """`a - b`."""
    return a - b


@builtin
def mul(a: Mat, b: Vec) -> Numeric:
    """`a * b`: a scaling, a matrix product, or the composition of two rotations or transforms."""
    return matrix_times_vector(a, b)


@mul.overload
def _(a: Vec, b: Mat) -> Vec:
    return vector_times_matrix(a, b)


@mul.overload
def _(a: Mat, b: OtherMat) -> Mat:
    return matrix_times_matrix(a, b)


@mul.overload
def _(a: Quat, b: Quat) -> Quat:
    return hamilton_product(a, b)


@mul.overload
def _(a: Transform, b: Transform) -> Transform:
    return transform_multiply(a, b)


@mul.overload
def _(a: Numeric, b: Scalar) -> Numeric:
    return a * b


@mul.overload
def _(a: Scalar, b: Numeric) -> Numeric:
    return a * b


@builtin
def div(a: Numeric, b: Scalar) -> Numeric:
    """`a / b`, where at least one is a scalar. Integers round toward zero."""
    return a / b


@div.overload
def _(a: Scalar, b: Numeric) -> Numeric:
    return a / b


@builtin
def div_approx(a: Numeric, b: Float) -> Numeric:
    """`div` on floats, for code that would accept less accuracy. It gives the same result."""
    return a / b


@div_approx.overload
def _(a: Float, b: Numeric) -> Numeric:
    return a / b


@builtin
def floordiv(a: Scalar, b: Scalar) -> Scalar:
    """`a // b`: the quotient, rounded down."""
    return a // b


@builtin
def mod(a: Scalar | Vec, b: Scalar | Vec) -> Scalar | Vec:
    """`a % b`: the remainder, which unlike Python's has the sign of `a`."""
    return a % b


@builtin
def neg(x: Scalar) -> Numeric:
    """`-x`. For a scalar this is `0 - x`, so it never gives a negative zero."""
    return 0 - x


@neg.overload
def _(x: Vec | Mat | Quat | Transform) -> Numeric:
    return -x


@builtin
def pos(x: Numeric) -> Numeric:
    """`+x`."""
    return x


@builtin
def bit_and(a: Bits, b: Bits) -> Bits:
    """`a & b`."""
    return a & b


@builtin
def bit_or(a: Bits, b: Bits) -> Bits:
    """`a | b`."""
    return a | b


@builtin
def bit_xor(a: Bits, b: Bits) -> Bits:
    """`a ^ b`."""
    return a ^ b


@builtin
def lshift(a: Bits, b: Bits) -> Bits:
    """`a << b`."""
    return a << b


@builtin
def rshift(a: Bits, b: Bits) -> Bits:
    """`a >> b`, which keeps the sign of a signed type."""
    return a >> b


@builtin
def invert(a: Bits) -> Bits:
    """`~a`."""
    return ~a


@builtin
def unot(a: Any) -> bool:
    """`not a`: whether a number is zero or an array is empty."""
    return not a


@builtin
def value(x: Float) -> Float:
    """A float as it is. In Warp this also takes a jet, and drops its derivatives."""
    return x

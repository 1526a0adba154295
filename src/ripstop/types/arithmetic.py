"""The language's rules for the scalar operations on which it differs from Python.

Constant folding, the interpreter and values in plain Python all use these, and emit/prelude.h
states the same rules in C++.
"""

from __future__ import annotations

import math
from fractions import Fraction

from ripstop.types.model import Scalar


def divide(kind: Scalar, a: float, b: float) -> float:
    """`a / b`: integers round toward zero, floats follow IEEE 754."""
    if kind.is_int:
        quotient = abs(a) // abs(b)
        return quotient if (a < 0) == (b < 0) else -quotient
    if b == 0:
        undefined = a == 0 or math.isnan(a)
        return math.nan if undefined else math.copysign(math.inf, a) * math.copysign(1.0, b)
    return a / b


def remainder(kind: Scalar, a: float, b: float) -> float:
    """`a % b`, with the sign of `a`."""
    if kind.is_int:
        return a - b * divide(kind, a, b)
    return math.nan if b == 0 or math.isinf(a) else math.fmod(a, b)


def fused_multiply_add(kind: Scalar, a: float, b: float, c: float) -> float:
    """`a * b + c`, rounded once."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return kind.wrap(a * b + c)
    if not math.isfinite(c):
        return c
    if kind.bits < 64:
        # The product is exact, so only a sum next to a tie can suffer from rounding twice.
        near = a * b + c
        if kind.wrap(math.nextafter(near, -math.inf)) == kind.wrap(math.nextafter(near, math.inf)):
            return kind.wrap(near)
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if not exact or abs(exact) >= 2**1024 - 2**970:
        return math.inf if exact > 0 else -math.inf if exact else a * b + c
    near = float(exact)
    if kind.bits < 64 and near != exact and int(math.ldexp(math.frexp(near)[0], 53)) % 2 == 0:
        near = math.nextafter(near, math.inf if exact > near else -math.inf)  # round to odd
    return kind.wrap(near)


def shift_left(kind: Scalar, a: int, count: int) -> int:
    """`a << count`. A count outside the type's width shifts every bit out."""
    return a << count if 0 <= count < kind.bits else 0


def shift_right(kind: Scalar, a: int, count: int) -> int:
    """`a >> count`, keeping the sign. A count outside the type's width shifts every bit out."""
    return a >> (count if 0 <= count < kind.bits else kind.bits)


def convert(kind: Scalar, value: float) -> float:
    """`value` as a `kind`. Integers wrap; a float is truncated and clamped, and NaN gives 0."""
    if kind.is_int and isinstance(value, float):
        return 0 if math.isnan(value) else int(max(kind.lowest, min(kind.highest, value)))
    if kind.is_float and kind.bits < 64 and isinstance(value, int) and abs(value) >> 53:
        # Keep a sticky bit, so that going through a double does not round twice.
        sticky = (abs(value) >> 11 | bool(abs(value) & 2047)) << 11
        value = sticky if value > 0 else -sticky
    return kind.wrap(value)

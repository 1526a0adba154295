"""The error function, its complement and their inverses.

Each inverse refines a first guess by Halley's method, which triples the correct digits: one step
for float32 and two for float64. Its error is then that of the device's `erf` and `erfc`.
"""

from __future__ import annotations

import math

from ripstop.lib.authoring import Float, builtin, each, helper
from ripstop.lib.constants import inf, ln2
from ripstop.lib.scalars import abs, copysign, exp, log, sqrt
from ripstop.types.scalars import float32, float64

__all__ = ["erf", "erfc", "erfcinv", "erfinv"]

_ROOT_PI = math.sqrt(math.pi)
_HALF_ROOT_PI = _ROOT_PI / 2
_ROOT_HALF = math.sqrt(0.5)


@builtin
def erf(x: Float) -> Float:
    """The error function."""
    return each("erf", x)


@builtin
def erfc(x: Float) -> Float:
    """1 - erf(x), which stays accurate where erf(x) is close to 1."""
    return each("erfc", x)


@helper
def _halley(x: Float, shortfall: Float) -> Float:
    """A better x, given how far erf(x) is below its target."""
    newton = shortfall * _HALF_ROOT_PI * exp(x * x)
    return x + newton / (1.0 - x * newton)


@helper
def _centre(y: Float) -> Float:
    """The x at which erf(x) = y, for |y| <= 1/2. The guess is the Maclaurin series."""
    z = y * _HALF_ROOT_PI
    zz = z * z
    x = z + z * zz * (0.33333333 + zz * (0.23333333 + zz * (0.2015873 + zz * 0.19263668)))
    for _ in range(2 if type(y) is float64 else 1):
        x = _halley(x, y - erf(x))
    return x


@helper
def _tail(y: Float) -> Float:
    """The x at which erfc(x) = y, for y <= 1/2. The guess is Abramowitz and Stegun's 26.2.23."""
    if y == 0.0:
        return type(y)(inf)
    depth = -log(y)
    t = sqrt(2.0 * (depth + ln2))
    above = 2.515517 + t * (0.802853 + t * 0.010328)
    below = 1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    x = (t - above / below) * _ROOT_HALF
    if x > (26.0 if type(y) is float64 else 9.0):
        # Here erfc(x) runs out of digits, so solve its asymptotic series for the x in exp(-x*x).
        for _ in range(4):
            u = 0.5 / (x * x)
            series = 1.0 - u * (1.0 - 3.0 * u * (1.0 - 5.0 * u * (1.0 - 7.0 * u)))
            x = sqrt(depth - log(x * _ROOT_PI / series))
        return x
    for _ in range(2 if type(y) is float64 else 1):
        x = _halley(x, erfc(x) - y)
    return x


@builtin
def erfinv(x: Float) -> Float:
    """The number whose `erf` is x. It is infinite at -1 and 1, and NaN beyond them."""
    y = x if type(x) is float64 else float32(x)
    return type(x)(copysign(_centre(y) if abs(y) <= 0.5 else _tail(1.0 - abs(y)), y))


@builtin
def erfcinv(x: Float) -> Float:
    """The number whose `erfc` is x. It is infinite at 0 and 2, and NaN beyond them."""
    y = x if type(x) is float64 else float32(x)
    if abs(1.0 - y) <= 0.5:
        return type(x)(_centre(1.0 - y))
    return type(x)(copysign(_tail(y if y < 1.0 else 2.0 - y), 1.0 - y))

"""Random numbers, from the 32-bit PCG hash of Jarzynski and Olano (2020).

A generator is one uint32, and each draw replaces it with its hash. Plain Python cannot change a
number in place, so there a draw leaves its `state` as it was.
"""

from __future__ import annotations

import math
from typing import Annotated, Any, TypeAlias

from ripstop.lib.authoring import Float, builtin, fault_unless, helper, ref, variadic
from ripstop.lib.scalars import abs, cos, exp, floor, log, sqrt
from ripstop.types.model import UINT32
from ripstop.types.scalars import float64, uint32

__all__ = ["poisson", "rand_init", "randf", "randi", "randn", "randu"]

Word: TypeAlias = Annotated[Any, UINT32]

_STEP = 2.0**-24
"""The gap between neighbouring values of `randf`."""

_HALF_STEP = _STEP / 2

_LARGEST_RATE = 4.0e9
"""Counts are uint32s, and 2^32 lies thousands of standard deviations above this."""

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


@helper
def pcg(state: uint32) -> Word:
    """The hash."""
    b = state * 747796405 + 2891336453
    c = ((b >> ((b >> 28) + 4)) ^ b) * 277803737
    return (c >> 22) ^ c


@variadic
def rand_init(seed: int) -> Word:
    """A generator's state, from a seed and optionally an offset such as the thread's index."""
    return pcg(uint32(seed))


@rand_init.overload
def _(seed: int, offset: int) -> Word:
    return pcg(uint32(seed) + pcg(uint32(offset)))


@variadic
def randu(state: ref[uint32]) -> Word:
    """Any uint32, or one in [low, high). It advances `state`."""
    state = pcg(state)
    return state


@randu.overload
def _(state: ref[uint32], low: uint32, high: uint32) -> Word:
    fault_unless(low < high, "ValueError", "randu() has the empty range [{0}, {1})", low, high)
    return low + randu(state) % (high - low)


@variadic
def randi(state: ref[uint32]) -> int:
    """Any int32, or one in [low, high). It advances `state`."""
    return int(randu(state))


@randi.overload
def _(state: ref[uint32], low: int, high: int) -> int:
    fault_unless(low < high, "ValueError", "randi() has the empty range [{0}, {1})", low, high)
    return low + int(randu(state) % uint32(high - low))


@variadic
def randf(state: ref[uint32]) -> float:
    """A float in [0, 1), or in [low, high). It advances `state`."""
    # The top 24 bits fit an int32, which SIMD instructions convert in one step.
    return float(int(randu(state) >> 8)) * _STEP


@randf.overload
def _(state: ref[uint32], low: float, high: float) -> Float:
    return (high - low) * randf(state) + low


@builtin
def randn(state: ref[uint32]) -> Float:
    """A normal float with mean 0 and variance 1, by Box and Muller's method. It draws twice."""
    # Just under one step keeps the logarithm finite, and not above zero.
    radius = sqrt(-2.0 * log(randf(state) + 5.96e-8))
    return radius * cos(math.tau * randf(state))


@builtin
def poisson(state: ref[uint32], lam: float) -> Word:
    """A Poisson count whose mean is `lam`, from 0 to 4e9. It advances `state` unless that is 0."""
    valid = lam >= 0.0 and lam <= _LARGEST_RATE
    fault_unless(valid, "ValueError", "poisson() needs `lam` from 0 to 4e9, not {0:g}", lam)
    if lam >= 10.0:
        return uint32(_poisson_by_rejection(state, float64(lam)))
    count = uint32(0)
    if lam > 0.0:
        limit, product = exp(-lam), randf(state)
        while product > limit:
            product *= randf(state)
            count += 1
    return count


@helper
def _poisson_by_rejection(state: ref[uint32], lam: Float) -> Float:
    """Algorithm PTRS of Hörmann (1993). Its last test cancels too many digits for float32."""
    b = 0.931 + 2.53 * sqrt(lam)
    a = -0.059 + 0.02483 * b
    while True:
        u = float64(randf(state) - 0.5)
        v = float64(randf(state))
        margin = 0.5 - abs(u)
        k = floor((2.0 * a / margin + b) * u + lam + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2.0):
            return k
        if k < 0.0 or (margin < 0.013 and v > margin):
            continue
        # Where v is 0 this would take any k at all, so it stands for the middle of its step.
        hat = (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)
        if log((v + _HALF_STEP) * hat) <= k * log(lam) - lam - _log_factorial(k):
            return k


@helper
def _log_factorial(k: Float) -> Float:
    """log(k!) to within 1e-8, by Stirling's series for (k + 4)!."""
    x = k + 5.0
    series = (1.0 - (1.0 - 2.0 / (7.0 * x * x)) / (30.0 * x * x)) / (12.0 * x)
    extra = (k + 1.0) * (k + 2.0) * (k + 3.0) * (k + 4.0)
    return (x - 0.5) * log(x) - x + _LOG_ROOT_TAU + series - log(extra)

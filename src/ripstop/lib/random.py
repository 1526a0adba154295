"""Random numbers, from the 32-bit PCG hash of Jarzynski and Olano (2020)."""

from __future__ import annotations

from ripstop.lib.authoring import Int, helper, ref, variadic
from ripstop.types.scalars import uint32

__all__ = ["rand_init", "randf"]


@helper
def pcg(state: uint32) -> Int:
    """The hash."""
    b = state * 747796405 + 2891336453
    c = ((b >> ((b >> 28) + 4)) ^ b) * 277803737
    return (c >> 22) ^ c


@variadic
def rand_init(seed: int) -> uint32:
    """A generator's state, from a seed and optionally an offset such as the thread's index."""
    return uint32(pcg(uint32(seed)))


@rand_init.overload
def _(seed: int, offset: int) -> uint32:
    return uint32(pcg(uint32(seed) + pcg(uint32(offset))))


@variadic
def randf(state: ref[uint32]) -> float:
    """A float in [0, 1), or in [low, high). It advances `state`."""
    state = pcg(state)
    return float(state >> 8) * 5.9604644775390625e-08

"""Arithmetic on shapes and byte strides."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from ripstop.base.errors import Error, LaunchError, also

Shape = tuple[int, ...]

REMEMBERED = 1024
"""Layouts whose arithmetic is cached. Programs make the same few over and over."""

BadValue = also(Error, ValueError)
BadType = also(Error, TypeError)
BadIndex = also(Error, IndexError)
TooLarge = also(LaunchError, OverflowError)  # the same class as for an argument of a launch


def integers(value: Any, what: str) -> Shape:
    """An integer or a sequence of them, as a tuple."""
    if type(value) is int:
        return (value,)
    try:
        single = hasattr(value, "__index__") and not getattr(value, "ndim", 0)
        return tuple(map(operator.index, (value,) if single else value))
    except TypeError:
        raise BadType(f"{what} is an integer or a sequence of integers, not {value!r}") from None


def as_shape(value: Any) -> Shape:
    """`value` as a shape that an array can have."""
    if type(value) is int and value >= 0:
        return (value,)
    shape = integers(value, "a shape")
    if not shape:
        raise BadValue("an array needs at least one axis; for a single element use shape=1")
    if min(shape) < 0:
        raise BadValue(f"a shape cannot be negative, but this one is {shape}")
    return shape


def resolve_shape(value: Any, size: int) -> Shape:
    """A shape of `size` elements, in which one axis may be -1 to take up the rest."""
    given = shape = integers(value, "a shape")
    if shape.count(-1) == 1 and (known := -math.prod(shape)) > 0:
        shape = tuple(size // known if n == -1 else n for n in shape)
    if not shape or min(shape) < 0 or math.prod(shape) != size:
        raise BadValue(f"cannot reshape {size} elements into the shape {given}")
    return shape


@functools.lru_cache(REMEMBERED)
def dense_strides(shape: Shape, itemsize: int) -> Shape:
    """The strides of a row-major array with no gaps."""
    strides = [itemsize]
    for length in shape[:0:-1]:
        strides.append(strides[-1] * length)
    return tuple(strides[::-1])


def is_dense(shape: Shape, strides: Shape, itemsize: int) -> bool:
    """Whether elements lie in row-major order with no gaps. An axis of 1 may have any stride."""
    for length, stride in zip(shape[::-1], strides[::-1], strict=True):
        if length != 1 and stride != itemsize:
            return 0 in shape
        itemsize *= length
    return True


@functools.lru_cache(REMEMBERED)
def reach(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    """The first byte that an array touches and the one past its last, from its address."""
    if 0 in shape:
        return 0, 0
    low, high = 0, itemsize
    for length, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (length - 1) * stride
        else:
            high += (length - 1) * stride
    return low, high


def alignment(ptr: int, shape: Shape, strides: Shape) -> int:
    """The largest number that divides the address of every element."""
    return math.gcd(ptr, *(step for n, step in zip(shape, strides, strict=True) if n > 1))


def fold_components(
    shape: Shape, strides: Shape, inner: Shape, scalar_size: int, name: object
) -> tuple[Shape, Shape]:
    """The shape and strides that are left when the last axes become a vector's or a matrix's."""
    outer = len(shape) - len(inner)
    if outer < 0 or shape[outer:] != inner:
        raise BadValue(f"to hold {name}, a shape must end in {inner}, but this one is {shape}")
    if 0 not in shape and not is_dense(inner, strides[outer:], scalar_size):
        raise BadValue(
            f"the components of a {name} must be next to each other, but the strides are "
            f"{strides} bytes. Make a contiguous copy first."
        )
    return (shape[:outer], strides[:outer]) if outer else ((1,), (scalar_size * math.prod(inner),))


def merge_axes(shape: Shape, *strides: Shape) -> tuple[Shape, ...]:
    """A shape and several arrays' strides over it, with as few axes as visit the same elements."""
    axes: list[tuple[int, ...]] = []
    for length, *steps in zip(shape, *strides, strict=True):
        if length == 1:
            continue
        if axes and axes[-1][1:] == tuple(length * step for step in steps):
            length *= axes.pop()[0]
        axes.append((length, *steps))
    return tuple(zip(*axes or [(1, *[0] * len(strides))], strict=True))

"""Where the elements of a slice, a transpose or a view with another dtype lie."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from ripstop.runtime.arrays.base import ArrayBase
from ripstop.runtime.arrays.elements import components, holds_arrays
from ripstop.runtime.arrays.layout import (
    BadIndex,
    BadType,
    BadValue,
    Shape,
    dense_strides,
    fold_components,
    integers,
)
from ripstop.types.model import Scalar, Type, scalar_of


class Selection(NamedTuple):
    """What a subscript picks. `lists` has an index array or None for each axis that is left."""

    offset: int
    shape: Shape
    strides: Shape
    lists: list[Any]


def select(shape: Shape, strides: Shape, key: Any) -> Selection:
    """Apply integers, slices, index arrays and one `...` to the axes."""
    if type(key) is int and len(shape) > 1 and 0 <= key < shape[0]:  # The commonest case.
        return Selection(key * strides[0], shape[1:], strides[1:], [])
    parts = list(key) if isinstance(key, tuple) else [key]
    gap = len(parts)
    for at, part in enumerate(parts):
        gap = at if part is Ellipsis else gap
    del parts[gap : gap + 1]
    if len(parts) > len(shape):
        raise BadIndex(f"{len(parts)} indices are too many for an array of shape {shape}")
    parts[gap:gap] = [slice(None)] * (len(shape) - len(parts))
    offset = 0
    axes: list[tuple[int, int, Any]] = []
    for axis, (part, length, stride) in enumerate(zip(parts, shape, strides, strict=True)):
        if isinstance(part, slice):
            picked = range(length)[part]
            count = len(picked)
            offset += picked.start * stride if count else 0
            axes.append((count, stride * picked.step if count > 1 else stride, None))
        elif isinstance(part, ArrayBase):
            axes.append((length, stride, part))
        elif (
            not hasattr(part, "__index__") or getattr(part, "ndim", None) or isinstance(part, bool)
        ):
            raise BadIndex(f"an index is an integer, a slice or a wp.array of int32, not {part!r}")
        elif -length <= operator.index(part) < length:
            offset += operator.index(part) % length * stride
        else:
            raise BadIndex(f"index {part} is out of range for axis {axis}, of length {length}")
    if not axes:
        raise BadType(
            "only a kernel can read one element of an array. From Python, use a.numpy()[i], "
            "or the slice a[i : i + 1]."
        )
    lengths, steps, lists = zip(*axes, strict=True)
    return Selection(offset, lengths, steps, list(lists))


def permutation(axes: Any, ndim: int) -> Shape:
    """The order of a transpose's axes. None reverses them."""
    if axes is None:
        return tuple(range(ndim))[::-1]
    order = tuple(axis + ndim * (axis < 0) for axis in integers(axes, "an order of axes"))
    if sorted(order) != list(range(ndim)):
        raise BadValue(f"a transpose must name each of the {ndim} axes once, not {axes}")
    return order


def reinterpret(shape: Shape, strides: Shape, old: Type, new: Type) -> tuple[Shape, Shape]:
    """The shape and strides of the same bytes as elements of another type."""
    if holds_arrays(new) and new is not old:
        raise BadType(f"cannot view {old} as {new}, whose fields point to other arrays")
    if new.size == old.size:
        return shape, strides
    if scalar_of(new).size == scalar_of(old).size:
        if isinstance(new, Scalar):
            return shape + components(old), strides + dense_strides(components(old), new.size)
        if isinstance(old, Scalar):
            return fold_components(shape, strides, components(new), old.size, new)
    raise BadType(
        f"cannot view {old} ({old.size} bytes) as {new} ({new.size} bytes). The sizes must be "
        "equal, or one type must be a vector or matrix of scalars as large as the other."
    )

"""Searching sorted arrays."""

from __future__ import annotations

from ripstop.lib.authoring import Scalar, variadic
from ripstop.lib.patterns import ScalarArray

__all__ = ["lower_bound"]


@variadic
def lower_bound(arr: ScalarArray, value: Scalar) -> int:
    """The first index of a sorted array whose element is not below `value`, or else the last.

    `lower_bound(arr, arr_begin, arr_end, value)` searches the indices in [arr_begin, arr_end).
    """
    return int(lower_bound(arr, 0, len(arr), value))


@lower_bound.overload
def _(arr: ScalarArray, arr_begin: int, arr_end: int, value: Scalar) -> int:
    low, high = arr_begin, arr_end - 1
    while low < high:
        middle = low + ((high - low) >> 1)
        if arr[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low

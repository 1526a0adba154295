"""Arrays: the class, the functions that make and copy them, and exchange with other libraries."""

from ripstop.runtime.arrays.core import array
from ripstop.runtime.arrays.creation import (
    clone,
    empty,
    empty_like,
    from_numpy,
    from_ptr,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from ripstop.runtime.arrays.elements import dtype_from_numpy, dtype_to_numpy
from ripstop.runtime.arrays.indexed import indexedarray
from ripstop.runtime.arrays.ranks import (
    array1d,
    array2d,
    array3d,
    array4d,
    fixedarray,
    indexedarray1d,
    indexedarray2d,
    indexedarray3d,
    indexedarray4d,
)
from ripstop.runtime.arrays.transfer import copy

__all__ = [
    "array",
    "array1d",
    "array2d",
    "array3d",
    "array4d",
    "clone",
    "copy",
    "dtype_from_numpy",
    "dtype_to_numpy",
    "empty",
    "empty_like",
    "fixedarray",
    "from_numpy",
    "from_ptr",
    "full",
    "full_like",
    "indexedarray",
    "indexedarray1d",
    "indexedarray2d",
    "indexedarray3d",
    "indexedarray4d",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]

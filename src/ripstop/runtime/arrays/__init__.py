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
from ripstop.runtime.arrays.dlpack import from_dlpack, to_dlpack
from ripstop.runtime.arrays.elements import dtype_from_numpy, dtype_to_numpy
from ripstop.runtime.arrays.indexed import indexedarray
from ripstop.runtime.arrays.mapping import map
from ripstop.runtime.arrays.memory_kinds import MemoryKind, from_ipc_handle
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
from ripstop.runtime.arrays.with_jax import (
    device_from_jax,
    device_to_jax,
    dtype_from_jax,
    dtype_to_jax,
    from_jax,
    to_jax,
)
from ripstop.runtime.arrays.with_torch import (
    device_from_torch,
    device_to_torch,
    dtype_from_torch,
    dtype_to_torch,
    from_torch,
    stream_from_torch,
    stream_to_torch,
    to_torch,
)

__all__ = [
    "MemoryKind",
    "array",
    "array1d",
    "array2d",
    "array3d",
    "array4d",
    "clone",
    "copy",
    "device_from_jax",
    "device_from_torch",
    "device_to_jax",
    "device_to_torch",
    "dtype_from_jax",
    "dtype_from_numpy",
    "dtype_from_torch",
    "dtype_to_jax",
    "dtype_to_numpy",
    "dtype_to_torch",
    "empty",
    "empty_like",
    "fixedarray",
    "from_dlpack",
    "from_ipc_handle",
    "from_jax",
    "from_numpy",
    "from_ptr",
    "from_torch",
    "full",
    "full_like",
    "indexedarray",
    "indexedarray1d",
    "indexedarray2d",
    "indexedarray3d",
    "indexedarray4d",
    "map",
    "ones",
    "ones_like",
    "stream_from_torch",
    "stream_to_torch",
    "to_dlpack",
    "to_jax",
    "to_torch",
    "zeros",
    "zeros_like",
]

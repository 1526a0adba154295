"""Arrays: strided views of memory on a device."""

from __future__ import annotations

import ctypes
import math
import operator
from typing import Any

import numpy as np

from ripstop.device.cpu.device import CPU
from ripstop.device.registry import DeviceLike, get_device
from ripstop.ir.interpret import Descriptor, encode
from ripstop.types import model
from ripstop.types.annotations import as_type, from_numpy
from ripstop.types.composites import class_of
from ripstop.types.structs import numpy_dtype


class _ArrayAnnotation:
    """What `array[T]` gives."""

    def __init__(self, dtype: Any, ndim: int) -> None:
        self._rs_type = model.array_type(as_type(dtype), ndim)
        self.dtype, self.ndim = class_of(self._rs_type.dtype), ndim


class array:
    """An array of 1 to 4 axes."""

    _rank = 1

    def __class_getitem__(cls, dtype: Any) -> Any:
        return _ArrayAnnotation(dtype, cls._rank)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return object.__new__(array) if cls is array else array(*args, **kwargs, ndim=cls._rank)

    def __init__(
        self,
        data: Any = None,
        dtype: Any = Any,
        shape: Any = None,
        device: DeviceLike = None,
        copy: bool = True,
        ndim: int | None = None,
    ) -> None:
        kind = as_type(dtype)
        self.pinned = self.readonly = False
        self.is_aligned = self.has_data = True
        host = None
        if data is not None:
            host = np.asarray(data, None if kind.generic else numpy_dtype(kind).base)
            kind = from_numpy(host.dtype) if kind.generic else kind
            inner = getattr(kind, "shape", ())
            if inner and host.shape[-len(inner) :] != inner:
                host = host.reshape(-1, *inner)
            shape = host.shape[: host.ndim - len(inner)] or (1,)
        if shape is None:
            self._rs_type, self.device = model.array_type(kind, ndim or 1), None
            self.dtype, self.ndim = class_of(kind), ndim or 1
            return
        self.shape = tuple(map(operator.index, shape)) if hasattr(shape, "__len__") else (shape,)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self._rs_type, self.dtype = model.array_type(kind, self.ndim), class_of(kind)
        self.device = get_device(device)
        self.strides = tuple(kind.size * math.prod(self.shape[k + 1 :]) for k in range(self.ndim))
        if host is not None and not copy:
            self._owner, self.ptr, self.strides = host, host.ctypes.data, host.strides[: self.ndim]
            self.readonly = not host.flags.writeable
        else:
            self._owner = self.device.allocate(max(self.size * kind.size, 1))
            self.ptr = self._owner.ptr
            if host is not None:
                host = np.ascontiguousarray(host)
                if self.device.is_cpu:
                    ctypes.memmove(self.ptr, host.ctypes.data, host.nbytes)
                else:
                    self.device.copy(self.ptr, host.ctypes.data, host.nbytes, wait=True)
        self._plain_descriptor = None if self.readonly else self._rs_descriptor()

    def _rs_descriptor(self) -> bytes:
        return encode(self._rs_type, Descriptor(self.ptr, self.shape, self.strides))

    def zero_(self) -> None:
        """Set every byte to zero."""
        self.device.memset(self.ptr, 0, self.size * self._rs_type.dtype.size)

    def numpy(self) -> Any:
        """The contents: an alias on the CPU, and a copy from a GPU."""
        element = numpy_dtype(self._rs_type.dtype)
        if self.device.is_cpu:
            raw = (ctypes.c_char * (self.size * element.itemsize)).from_address(self.ptr)
            raw.owner = self
            return np.ndarray(self.shape, element, raw)
        host = np.empty(self.shape, element)
        self.device.copy(host.ctypes.data, self.ptr, host.nbytes, wait=True)
        return host


class array1d(array):
    """An array of one axis, in annotations."""


class array2d(array):
    """An array of two axes, in annotations."""

    _rank = 2


class array3d(array):
    """An array of three axes, in annotations."""

    _rank = 3


class array4d(array):
    """An array of four axes, in annotations."""

    _rank = 4


def borrow(value: Any, kind: model.Array | None) -> array | None:
    """Another library's array as one of ours, with no copy, or None if `value` is no array."""
    if not isinstance(value, np.ndarray):
        return None
    if kind is not None and value.dtype != numpy_dtype(kind.dtype).base:
        raise TypeError(f"expected {kind}, got a NumPy array of {value.dtype}")
    return array(value, kind.dtype if kind else Any, device=CPU, copy=False)


def empty(shape: Any = None, dtype: Any = float, device: DeviceLike = None) -> array:
    """An uninitialised array."""
    return array(dtype=dtype, shape=shape, device=device)


def zeros(shape: Any = None, dtype: Any = float, device: DeviceLike = None) -> array:
    """An array of zeros."""
    made = empty(shape, dtype, device)
    made.zero_()
    return made

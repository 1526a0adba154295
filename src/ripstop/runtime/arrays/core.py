"""The array class: a strided view of memory on a device."""

from __future__ import annotations

import ctypes
import functools
import math
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic

import numpy as np
from numpy.typing import NDArray

from ripstop.base.errors import warn
from ripstop.device.base import Device
from ripstop.device.cpu.device import CPU
from ripstop.device.registry import DeviceLike
from ripstop.runtime.arrays import elements, layout, views
from ripstop.runtime.arrays.annotations import _ArrayAnnotation, checked_rank, element_class
from ripstop.runtime.arrays.base import ArrayBase, sibling
from ripstop.runtime.arrays.layout import BadType, BadValue, Shape
from ripstop.runtime.arrays.storage import Storage
from ripstop.types import model
from ripstop.types.annotations import as_type
from ripstop.types.composites import class_of
from ripstop.types.structs import numpy_dtype

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    DType = TypeVar("DType", default=Any, covariant=True)
    NDim = TypeVar("NDim", default=Any, covariant=True)
else:
    from typing import TypeVar

    DType, NDim = TypeVar("DType"), TypeVar("NDim")

_DESCRIBING = frozenset(("ptr", "shape", "strides", "ndim", "dtype", "readonly"))


@functools.cache
def _facts(kind: model.Type, ndim: int) -> tuple[model.Array, Any, Callable[..., bytes], bool]:
    packer = struct.Struct(f"<Q{2 * ndim}q").pack
    return model.array_type(kind, ndim), class_of(kind), packer, elements.holds_arrays(kind)


class Exposed:
    """Shows host memory to NumPy, which keeps this, and so the array, alive."""

    def __init__(self, owner: Any, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.__array_interface__ = interface


class array(ArrayBase, Generic[DType, NDim]):
    """Elements of one `dtype` in the memory of a device. Kernels take arrays of 1 to 4 axes.

    It is a copy of `data` (an alias with `copy=False`), or wraps the memory at `ptr`, or is new and
    uninitialised with `shape`. With none of those it is an annotation, as `array[dtype]` is.
    `strides` are in bytes. `capacity` is how many bytes there are at `ptr`, and
    `deleter(ptr, capacity)` is called when they are no longer used. `pinned` host memory can be
    copied to and from a GPU without waiting.
    """

    ptr: Any
    """The address of the first element. It is None if nothing was allocated."""
    strides: Shape
    readonly = False
    pinned = False
    is_transposed = False
    deleter: Any = None
    _rs_type: model.Array
    _storage: Storage
    _descriptor: bytes
    _plain_descriptor: bytes | None = None
    """What a launch packs, unless this array needs more checks than of its type and device."""
    _problem: str | None = None
    """Why the attributes that a user assigned describe no valid array."""
    _grad: array[Any] | None = None
    _retain_grad = False

    if not TYPE_CHECKING:

        def __class_getitem__(cls, subscript):
            return _ArrayAnnotation(subscript, None)

    def __init__(
        self,
        data: Any = None,
        dtype: Any = Any,
        shape: Any = None,
        strides: Any = None,
        ptr: int | None = None,
        capacity: int | None = None,
        device: DeviceLike = None,
        pinned: bool = False,
        copy: bool = True,
        deleter: Callable[[int, int], Any] | None = None,
        ndim: int | None = None,
        grad: array[Any] | None = None,
        requires_grad: bool = False,
        retain_grad: bool = False,
    ) -> None:
        sources = sibling("sources")
        if ptr is None and (deleter is not None or capacity is not None):
            raise BadValue("`deleter` and `capacity` describe the memory at `ptr`, so they need it")
        if data is not None:
            if ptr is not None:
                raise BadValue("an array is made from `data` or from `ptr`, but not from both")
            sources.from_data(self, data, dtype, shape, strides, device, pinned, copy)
        elif ptr is not None:
            sources.from_address(
                self, ptr, dtype, shape, strides, capacity, device, pinned, deleter
            )
        elif shape is not None:
            sources.allocate(self, elements.element_type(dtype), shape, strides, device, pinned)
        else:
            self._annotate(as_type(dtype), 1 if ndim is None else checked_rank(ndim))
            return
        if grad is not None:
            self.grad = grad
        elif requires_grad:
            self.requires_grad = True
        if retain_grad:
            self.retain_grad = True

    def _annotate(self, kind: model.Type, ndim: int) -> None:
        self.__dict__.update(
            _kind=kind,
            _rs_type=model.array_type(kind, ndim),
            dtype=element_class(kind),
            ndim=ndim or Any,
            shape=(0,) * ndim,
            strides=(0,) * ndim,
            size=0,
            ptr=None,
            device=None,
            is_contiguous=False,
        )

    def _place(
        self,
        kind: model.Type,
        device: Device,
        storage: Storage,
        ptr: int | None,
        shape: Shape,
        strides: Shape,
    ) -> array[Any]:
        """Make this a view of `storage`. Set `readonly` first."""
        own, address, ndim = self.__dict__, ptr or 0, len(shape)
        rs_type, dtype, pack, holds_arrays = _facts(kind, ndim)
        dense = layout.is_dense(shape, strides, kind.size)
        spacing = address if dense else layout.alignment(address, shape, strides)
        special = self.readonly or spacing % kind.align or holds_arrays or storage.owner_stream
        try:
            descriptor = pack(address, *shape, *strides)
        except struct.error:
            raise layout.TooLarge(
                f"the address {ptr}, shape {shape} and strides {strides} must each fit 64 bits"
            ) from None
        own.update(
            _kind=kind,
            _rs_type=rs_type,
            _storage=storage,
            _descriptor=descriptor,
            _plain_descriptor=None if special else descriptor,
            dtype=dtype,
            device=device,
            ptr=ptr,
            ndim=ndim,
            shape=shape,
            strides=strides,
            size=math.prod(shape),
            is_contiguous=dense,
        )
        return self

    def _view(self, kind: model.Type, offset: int, shape: Shape, strides: Shape) -> array[Any]:
        """Other elements of the same memory, with no gradient."""
        made: array[Any] = object.__new__(array)
        if self.readonly or self.pinned:
            made.__dict__.update(readonly=self.readonly, pinned=self.pinned)
        ptr = self.ptr and self.ptr + offset
        return made._place(kind, self.device, self._storage, ptr, shape, strides)

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)
        if name in _DESCRIBING and self.device is not None:
            # Users change these one at a time, so a mismatch is an error only when it is used.
            try:
                self._describe_again(name)
                self.__dict__["_problem"] = None
            except (TypeError, ValueError, OverflowError) as error:
                self.__dict__.update(_plain_descriptor=None, _problem=str(error))

    def _describe_again(self, changed: str) -> None:
        kind, shape = elements.element_type(self.dtype), layout.as_shape(self.shape)
        strides, ptr = layout.integers(self.strides, "strides"), self.ptr or 0
        if changed == "ptr" and not self._storage.low <= ptr < self._storage.high:
            self.__dict__["_storage"] = Storage(self._storage.owner, 0, 1 << 64)  # Extent unknown.
        self.__dict__["size"] = math.prod(shape)
        if not len(shape) == len(strides) == self.ndim:
            raise BadValue(f"shape {shape}, strides {strides} and ndim {self.ndim} do not agree")
        low, high = layout.reach(shape, strides, kind.size)
        if high and not ptr:
            raise BadValue(f"it has the shape {shape}, but no data")
        if high and not self._storage.low <= ptr + low <= ptr + high <= self._storage.high:
            raise BadValue(f"shape {shape} with strides {strides} reaches outside its memory")
        self._place(kind, self.device, self._storage, self.ptr, shape, strides)

    def _check_usable(self) -> None:
        if self.device is None:
            super()._check_usable()
        if self._problem:
            raise BadValue(f"the array's attributes were changed, and now {self._problem}")

    def _rs_descriptor(self) -> bytes:
        """The array as a kernel receives it. An annotation is passed as None is."""
        if self.device is None:
            return bytes(self._rs_type.size)
        self._check_usable()
        return self._descriptor

    @property
    def is_aligned(self) -> bool:
        """Whether every element is at an address that its type allows."""
        spacing = layout.alignment(self.ptr or 0, self.shape, self.strides)
        return not (self.size and spacing % self._kind.align)

    @functools.cached_property
    def capacity(self) -> int:
        """The bytes from `ptr` to the end of the last element, or the capacity that was given."""
        if self.device is None:
            return 0
        return layout.reach(self.shape, self.strides, self._kind.size)[1]

    @property
    def memory_kind(self) -> Any:
        """The `MemoryKind` of its memory."""
        return sibling("memory_kinds").memory_kind(self)

    def ipc_handle(self) -> bytes:
        """What another process gives `from_ipc_handle`. The GPU memory must not be from a pool."""
        handle: bytes = sibling("memory_kinds").ipc_handle(self)
        return handle

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether the array has a `grad`. Setting it makes one of zeros, or drops it."""
        return self._grad is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not wanted:
            self.grad = None
        elif self._grad is None:
            self._grad = sibling("creation").zeros_like(self, requires_grad=False)

    @property
    def grad(self) -> Any:
        """The array that holds this one's gradient, or None."""
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is None:
            self._retain_grad = False
        elif not isinstance(grad, array):
            raise BadType(f"a gradient is a wp.array or None, not {type(grad).__name__}")
        elif (grad._kind, grad.shape, grad.device) != (self._kind, self.shape, self.device):
            raise BadValue(
                f"{self!r} on {self.device} needs a gradient with the same shape, dtype and "
                f"device, not {grad!r} on {grad.device}"
            )
        self._grad = grad

    @property
    def retain_grad(self) -> bool:
        """Whether a backward pass leaves `grad` as it is after reading it."""
        return self._retain_grad

    @retain_grad.setter
    def retain_grad(self, wanted: bool) -> None:
        if wanted and self._grad is None:
            raise BadValue("retain_grad=True needs requires_grad=True")
        self._retain_grad = bool(wanted)

    # Views

    def _with_grad(self, view: array[Any], same: Callable[[Any], Any]) -> array[Any]:
        if self._grad is not None:
            view.__dict__.update(_grad=same(self._grad), _retain_grad=self._retain_grad)
        return view

    def __getitem__(self, key: Any) -> Any:
        """A view, by integers and slices. An int32 array as an index gives an `indexedarray`."""
        self._check_usable()
        offset, shape, strides, lists = views.select(self.shape, self.strides, key)
        view = self._view(self._kind, offset, shape, strides)
        if lists.count(None) == len(lists):
            return self._with_grad(view, lambda grad: grad[key])
        self._with_grad(view, lambda grad: grad[key].data)
        return sibling("indexed").indexedarray(view, lists)

    def reshape(self, shape: Any) -> array[Any]:
        """A view of a contiguous array with another shape, in which one axis may be -1."""
        self._check_usable()
        if not self.is_contiguous:
            raise BadValue("a view with another shape needs a contiguous array; use .contiguous()")
        lengths = layout.resolve_shape(shape, self.size)
        view = self._view(self._kind, 0, lengths, layout.dense_strides(lengths, self._kind.size))
        return self._with_grad(view, lambda grad: grad.reshape(lengths))

    def flatten(self) -> array[Any]:
        """A view with one axis."""
        return self if self.ndim == 1 else self.reshape(self.size)

    def transpose(self, axes: Any = None) -> array[Any]:
        """A view with its axes in the order given, or reversed."""
        self._check_usable()
        order = views.permutation(axes, self.ndim)
        shape, strides = (tuple(each[k] for k in order) for each in (self.shape, self.strides))
        view = self._view(self._kind, 0, shape, strides)
        view.is_transposed = self.ndim > 1 and not self.is_transposed
        return self._with_grad(view, lambda grad: grad.transpose(order))

    def view(self, dtype: Any) -> array[Any]:
        """The same bytes as a type of equal size, or vectors and matrices as scalars and back."""
        self._check_usable()
        kind = elements.element_type(dtype)
        view = self._view(kind, 0, *views.reinterpret(self.shape, self.strides, self._kind, kind))
        return self._with_grad(view, lambda grad: grad.view(dtype))

    # Exchange

    def _interface(self) -> dict[str, Any]:
        """The array interface. Vectors and matrices are scalars in it, and bfloat16 is uint16."""
        self._check_usable()
        scalar, inner = model.scalar_of(self._kind), elements.components(self._kind)
        strides = self.strides + layout.dense_strides(inner, scalar.size) if inner else self.strides
        return {
            "data": (self.ptr or 0, self.readonly),
            "shape": self.shape + inner,
            "strides": strides,
            "typestr": numpy_dtype(scalar).str,
            "version": 3,
        }

    def _host(self) -> NDArray[Any]:
        """A CPU array's memory, as NumPy sees it."""
        interface, scalar = self._interface(), model.scalar_of(self._kind)
        if not self.size:
            return np.empty(interface["shape"], numpy_dtype(scalar))
        host = np.asarray(Exposed(self._storage, interface))
        return host if isinstance(scalar, model.Scalar) else host.view(numpy_dtype(scalar))

    def numpy(self) -> Any:
        """The elements as a NumPy array: an alias on the CPU, and a copy from a GPU.

        bfloat16 needs the `ml_dtypes` package; without it the result is the raw bits, as uint16.
        """
        host = (self if self.device is CPU else self._dense_on_host())._host()
        if model.scalar_of(self._kind) is not model.BFLOAT16:
            return host
        if elements.numpy_bfloat16() is None:
            warn("NumPy has no bfloat16, so this gives raw bits. Install `ml_dtypes` for values.")
            return host
        return host.view(elements.numpy_bfloat16())

    def cptr(self) -> Any:
        """A ctypes pointer to the scalars of a contiguous CPU array, or None if it is empty."""
        self._check_usable()
        if self.device is not CPU or not self.is_contiguous:
            raise BadValue("only a contiguous array on the CPU has a ctypes pointer")
        if not self.size:
            return None
        pointer = ctypes.cast(self.ptr, ctypes.POINTER(elements.ctype(model.scalar_of(self._kind))))
        vars(pointer)["owner"] = self._storage
        return pointer

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.device is not CPU:
            raise BadValue(f"NumPy cannot see an array on {self.device} without a copy")
        host = self.numpy()
        if copy is False and dtype is not None and np.dtype(dtype) != host.dtype:
            raise BadValue(f"converting {host.dtype} to {np.dtype(dtype)} needs a copy")
        converted: NDArray[Any] = host.astype(dtype or host.dtype, copy=bool(copy))
        return converted

    @property
    def __array_interface__(self) -> dict[str, Any]:
        scalar = model.scalar_of(self._kind)
        if self.device is not CPU or scalar is model.BFLOAT16 or isinstance(scalar, model.Struct):
            raise AttributeError(f"{self!r} on {self.device} has no array interface; use .numpy()")
        return self._interface() if self.ptr else self._host().__array_interface__

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        interface: dict[str, Any] = sibling("foreign").cuda_interface(self)
        return interface

    def __dlpack__(
        self,
        stream: int | None = None,
        *,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return sibling("dlpack").export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = sibling("dlpack").device_code(self)
        return device

    def __copy__(self) -> array[Any]:
        made: array[Any] = object.__new__(type(self))
        made.__dict__.update(self.__dict__)
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling and `copy.deepcopy` copy the elements, never the address."""
        reduced: tuple[Any, ...] = sibling("sources").reduce(self)
        return reduced

"""Which kind of memory an array is in, and sharing a GPU's with another process."""

from __future__ import annotations

import enum
from typing import Any

from ripstop.device.cuda import driver
from ripstop.device.registry import DeviceLike, get_device
from ripstop.runtime.arrays import elements
from ripstop.runtime.arrays.core import array
from ripstop.runtime.arrays.layout import BadValue

_HANDLE_BYTES = 64
_LAZY_PEER_ACCESS = 1


class MemoryKind(enum.IntEnum):
    """What `array.memory_kind` gives."""

    UNKNOWN = 0
    HOST = 1
    PINNED = 2
    CUDA_DEVICE = 3
    CUDA_MEMPOOL = 4
    CUDA_MANAGED = 5


def _attribute(value: array[Any], name: str) -> int:
    value.device.make_current()
    which = getattr(driver.api.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
    return int(driver.call("cuPointerGetAttribute", which, value.ptr))


def memory_kind(value: array[Any]) -> MemoryKind:
    """An array's `memory_kind`. For GPU memory, the driver is asked."""
    if value.device is None or (value.device.is_cuda and not value.size):
        return MemoryKind.UNKNOWN
    if value.device.is_cpu:
        return MemoryKind.PINNED if value.pinned else MemoryKind.HOST
    if _attribute(value, "IS_MANAGED"):
        return MemoryKind.CUDA_MANAGED
    pooled = _attribute(value, "MEMPOOL_HANDLE")
    return MemoryKind.CUDA_MEMPOOL if pooled else MemoryKind.CUDA_DEVICE


def ipc_handle(value: array[Any]) -> bytes:
    """An array's `ipc_handle`."""
    value._check_usable()
    if memory_kind(value) is not MemoryKind.CUDA_DEVICE:
        raise BadValue(
            f"{value!r} has no IPC handle, as its memory is {memory_kind(value).name}. Make it on "
            "a GPU, inside `with wp.ScopedMempool(device, False)`."
        )
    if _attribute(value, "RANGE_START_ADDR") != value.ptr:
        raise BadValue("an IPC handle stands for a whole allocation, but this array starts later")
    return bytes(driver.call("cuIpcGetMemHandle", value.ptr).reserved)


def from_ipc_handle(
    handle: bytes, dtype: Any, shape: Any, strides: Any = None, device: DeviceLike = None
) -> array[Any]:
    """A view of another process's GPU array, from its `ipc_handle()`. That one must outlive it."""
    gpu: Any = get_device(device)
    kind = elements.element_type(dtype)
    if not isinstance(handle, bytes) or len(handle) != _HANDLE_BYTES:
        raise BadValue(f"an IPC handle is the {_HANDLE_BYTES} bytes that array.ipc_handle() gives")
    if not gpu.is_cuda:
        raise BadValue(f"an IPC handle is opened on a GPU, not on {gpu}")
    gpu.make_current()
    described = driver.api.CUipcMemHandle()
    described.reserved = handle
    ptr = int(driver.call("cuIpcOpenMemHandle", described, _LAZY_PEER_ACCESS))
    closer = gpu.reclaimer.when_dropped(driver.call, "cuIpcCloseMemHandle", ptr)
    _, size = driver.call("cuMemGetAddressRange", ptr)
    # The memory is closed when the deleter, which holds `closer`, is dropped.
    return array(None, kind, shape, strides, ptr, int(size), gpu, deleter=lambda *_: closer)

"""A GPU: its context, its memory and its stream."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ripstop.device.base import Device, out_of_memory
from ripstop.device.cuda import driver
from ripstop.device.cuda.faults import FaultRecord


class Stream:
    """A queue of work on one GPU."""

    def __init__(self, device: CudaDevice) -> None:
        self.device = device
        device.make_current()
        self.handle = driver.call("cuStreamCreate", 0)

    @property
    def cuda_stream(self) -> int:
        """The driver's handle."""
        return int(self.handle)


class DeviceMemory:
    """Memory from the device's stream-ordered pool."""

    __slots__ = ("_device", "ptr")

    def __init__(self, device: CudaDevice, ptr: int) -> None:
        self._device = device
        self.ptr = ptr

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing() and not driver.forked:
            self._device.make_current()
            driver.call("cuMemFreeAsync", self.ptr, self._device.stream.handle)


class CudaDevice(Device):
    """A GPU, in its primary context, which PyTorch and CuPy share. That is made at first use."""

    is_cuda = True

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.alias = f"cuda:{ordinal}"
        self._handle = driver.call("cuDeviceGet", ordinal)
        self.name = driver.call("cuDeviceGetName", 256, self._handle).partition(b"\0")[0].decode()
        self.arch = 10 * self.attribute("COMPUTE_CAPABILITY_MAJOR")
        self.arch += self.attribute("COMPUTE_CAPABILITY_MINOR")
        self.sm_count = self.attribute("MULTIPROCESSOR_COUNT")
        self.total_memory: int = driver.call("cuDeviceTotalMem", self._handle)

    def attribute(self, name: str) -> int:
        """One of the driver's CU_DEVICE_ATTRIBUTE values."""
        which = getattr(driver.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(driver.call("cuDeviceGetAttribute", which, self._handle))

    @functools.cached_property
    def _context(self) -> Any:
        return driver.call("cuDevicePrimaryCtxRetain", self._handle)

    @property
    def has_context(self) -> bool:
        """Whether anything has used this device yet."""
        return "_context" in vars(self)

    def make_current(self) -> None:
        """Direct this thread's driver calls to this device."""
        (status,) = driver.api.cuCtxSetCurrent(self._context)
        if status:
            raise driver.failure("cuCtxSetCurrent", status)

    @functools.cached_property
    def stream(self) -> Stream:
        """The stream that work goes to unless another is named."""
        return Stream(self)

    @functools.cached_property
    def faults(self) -> FaultRecord:
        """Where this device's kernels report faults."""
        self.make_current()
        return FaultRecord()

    def raise_fault(self) -> None:
        """Raise the fault that a kernel has reported, if there is one."""
        if "faults" in vars(self) and self.faults.record.ready:
            self.make_current()
            if (fault := self.faults.collect()) is not None:
                raise fault

    def allocate(self, size: int, pinned: bool = False) -> DeviceMemory:
        self.make_current()
        try:
            if size > self.total_memory:
                raise out_of_memory(size, self, f", which has {self.total_memory} in all")
            return DeviceMemory(self, int(driver.call("cuMemAllocAsync", size, self.stream.handle)))
        except driver.DriverError as error:
            if error.code != driver.OUT_OF_MEMORY:
                raise
            free, _ = driver.call("cuMemGetInfo")
            raise out_of_memory(size, self, f", which has {free} free") from None

    def memset(self, ptr: int, value: int, size: int) -> None:
        self.make_current()
        driver.call("cuMemsetD8Async", ptr, value, size, self.stream.handle)

    def copy(self, to: int, source: int, size: int, wait: bool) -> None:
        """Copy bytes between any two addresses. With `wait`, finish and raise any fault."""
        self.make_current()
        driver.call("cuMemcpyAsync", to, source, size, self.stream.handle)
        if wait:
            driver.call("cuStreamSynchronize", self.stream.handle)
            self.raise_fault()

    def synchronize(self) -> None:
        if self.has_context:
            self.make_current()
            driver.call("cuCtxSynchronize")
            self.raise_fault()

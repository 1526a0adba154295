"""The record through which a GPU tells the host of a fault. emit/cuda.h has the other side."""

from __future__ import annotations

import ctypes
import itertools
import struct
import threading

from ripstop.base.errors import KernelFault
from ripstop.device.base import Explain
from ripstop.device.cuda import driver

_numbers = itertools.count(1)


class _Record(ctypes.Structure):
    _fields_ = (
        ("site", ctypes.c_int64),
        ("values", ctypes.c_uint64 * 2),
        ("tid", ctypes.c_int * 4),
        ("program", ctypes.c_int),
        ("ready", ctypes.c_int),
    )


class FaultRecord:
    """One device's record, in mapped host memory. Its context must be current."""

    def __init__(self) -> None:
        flags = driver.api.CU_MEMHOSTALLOC_DEVICEMAP | driver.api.CU_MEMHOSTALLOC_PORTABLE
        host = driver.call("cuMemHostAlloc", ctypes.sizeof(_Record), flags)
        self.record = _Record.from_address(host)
        """`record.ready` is nonzero once a fault is known. Reading it waits for nothing."""
        self._mapped = int(driver.call("cuMemHostGetDevicePointer", host, 0))
        self.claim = int(driver.call("cuMemAlloc", 16))
        """The device address that kernels are given."""
        self._explainers: dict[int, Explain] = {}
        self._lock = threading.Lock()
        self._reset()

    def register(self, explain: Explain) -> int:
        """The number by which a program's faults will name it."""
        number = next(_numbers)
        self._explainers[number] = explain
        return number

    def collect(self) -> KernelFault | None:
        """The fault that is known, if any. The record is then free for the next one."""
        with self._lock:
            record = self.record
            if not record.ready:
                return None
            driver.call("cuCtxSynchronize")  # Other threads of that launch may still be faulting.
            fault = self._explainers[record.program](
                record.site, list(record.values), list(record.tid)
            )
            self._reset()
            return fault

    def _reset(self) -> None:
        self.record.ready = 0
        driver.call("cuMemcpyHtoD", self.claim, struct.pack("<QQ", 0, self._mapped), 16)
        driver.call("cuCtxSynchronize")

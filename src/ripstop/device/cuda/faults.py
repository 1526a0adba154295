"""The record through which a GPU tells the host of a fault. emit/cuda.h has the other side."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import struct
import threading
from typing import Any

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
    """One device's record, in mapped host memory. Its context must be current.

    It is reset on `stream`, which no capture or other work ever uses.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._explainers: dict[int, Explain] = {}
        self._lock = threading.Lock()
        flags = driver.api.CU_MEMHOSTALLOC_DEVICEMAP | driver.api.CU_MEMHOSTALLOC_PORTABLE
        with driver.relaxed(), contextlib.ExitStack() as undo:
            host = driver.call("cuMemHostAlloc", ctypes.sizeof(_Record), flags)
            undo.callback(driver.call, "cuMemFreeHost", host)
            self.record = _Record.from_address(host)
            """`record.ready` is nonzero once a fault is known. Reading it waits for nothing."""
            self._mapped = int(driver.call("cuMemHostGetDevicePointer", host, 0))
            self.claim = int(driver.call("cuMemAlloc", 16))
            """The device address that kernels are given."""
            undo.pop_all()
            self._reset()

    def register(self, explain: Explain) -> int:
        """The number by which a program's faults will name it."""
        number = next(_numbers)
        self._explainers[number] = explain
        return number

    def forget(self, number: int) -> None:
        """Drop a program that has finished for good, unless its fault is still to be raised."""
        if not (self.record.ready and self.record.program == number):
            del self._explainers[number]

    def collect(self) -> KernelFault | None:
        """The fault that is known, if any. The record is then free for the next one."""
        with self._lock, driver.relaxed():
            record = self.record
            if not record.ready:
                return None
            explain = self._explainers[record.program]
            fault = explain(record.site, list(record.values), list(record.tid))
            self._reset()
            return fault

    def _reset(self) -> None:
        # `ready` is cleared first, since a new fault may set it as soon as the claim is free.
        was_ready, self.record.ready = self.record.ready, 0
        unclaimed = struct.pack("<QQ", 0, self._mapped)
        try:
            driver.call("cuMemcpyHtoDAsync", self.claim, unclaimed, 16, self._stream)
            driver.call("cuStreamSynchronize", self._stream)
        except BaseException:
            self.record.ready = was_ready
            raise

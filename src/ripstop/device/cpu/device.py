"""The CPU: its memory, and running kernels on the thread pool."""

from __future__ import annotations

import ctypes
import os
import platform
import struct
import sys
from typing import Any

import numpy as np

from ripstop.base.errors import LaunchError
from ripstop.device.base import Device, Explain, out_of_memory
from ripstop.device.cpu.native import load_library, pool
from ripstop.toolchain.clang import host_cpu

_ALIGNMENT = 64
PRIVATE_ARRAY = struct.Struct("<qqii")
"""`private_array` in pool.c: a descriptor's offset, its element count and size, and if floats."""


class HostMemory:
    """Memory aligned to a cache line."""

    __slots__ = ("_buffer", "ptr")

    def __init__(self, size: int) -> None:
        self._buffer = np.empty(size + _ALIGNMENT, np.uint8)
        start = self._buffer.ctypes.data
        self.ptr: int = start + -start % _ALIGNMENT


class CpuDevice(Device):
    """Every core that the process may use. Its launches finish before they return."""

    alias = "cpu"
    is_cpu = True

    @property
    def name(self) -> str:  # type: ignore[override]
        """The processor's model."""
        return host_cpu().get("model name", platform.machine())

    def allocate(self, size: int, pinned: bool = False) -> HostMemory:
        try:
            return HostMemory(size)
        except (MemoryError, ValueError, OverflowError):
            raise out_of_memory(size, self) from None

    def memset(self, ptr: int, value: int, size: int) -> None:
        ctypes.memset(ptr, value, size)

    def synchronize(self) -> None:
        """There is never anything to wait for."""


class _State(ctypes.Structure):
    """`program` in pool.c."""

    _fields_ = (
        ("entry", ctypes.c_void_p),
        ("argument_bytes", ctypes.c_int64),
        ("threads", ctypes.c_int),
        ("has_atomics", ctypes.c_int),
        ("alone_cost", ctypes.c_double),
        ("team_cost", ctypes.c_double),
        ("launches", ctypes.c_uint),
    )


class CpuProgram:
    """A loaded kernel."""

    def __init__(
        self,
        image: bytes,
        entry: str,
        argument_bytes: int,
        explain: Explain,
        *,
        threads: int,
        has_atomics: bool,
        prints: bool,
    ) -> None:
        self._library = load_library(image)
        address = ctypes.cast(self._library[entry], ctypes.c_void_p)
        self._state = _State(address, argument_bytes, threads, has_atomics)
        self._address = ctypes.addressof(self._state)
        self._pool: Any = pool.get()
        self._launch = self._pool.rs_launch
        self._explain = explain
        self._prints = prints

    def run(self, arguments: bytes, count: int, privates: bytes = b"") -> None:
        """Run a whole launch. `privates` is a run of PRIVATE_ARRAY records."""
        if self._prints:
            sys.stdout.flush()
        done, arrays = 0, len(privates) // PRIVATE_ARRAY.size
        try:
            while 0 <= done < count:  # Each turn lets Python act on Ctrl-C.
                done = self._launch(self._address, arguments, done, privates, arrays)
        finally:
            if self._prints:
                ctypes.CDLL(None).fflush(None)
        if done == -1:
            report = self._pool.rs_last_fault().contents
            raise self._explain(report.site, list(report.values), list(report.tid))
        if done < 0:
            raise LaunchError(
                f"cannot start {self._state.threads} threads: {os.strerror(-1 - done)}. "
                "Lower config.cpu_threads."
            )


CPU = CpuDevice()

"""The CPU: its memory, and running kernels on the thread pool."""

from __future__ import annotations

import ctypes
import os
import platform
import struct
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ripstop.base.errors import LaunchError
from ripstop.device.base import Allocation, Device, Explain, out_of_memory, waits_in_capture
from ripstop.device.cpu.graph import CpuCapture
from ripstop.device.cpu.native import load_library, pool
from ripstop.device.cuda.device import get_cuda_devices
from ripstop.device.cuda.memory import PinnedMemory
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
    """Every core that the process may use. Its work finishes before the call returns."""

    alias = "cpu"
    is_cpu = True

    def __init__(self) -> None:
        self._captures: dict[threading.Thread, CpuCapture] = {}
        self.watched = self._captures

    @property
    def name(self) -> str:
        return host_cpu().get("model name", platform.machine())

    @property
    def total_memory(self) -> int:
        return _memory_figure("MemTotal")

    @property
    def free_memory(self) -> int:
        return _memory_figure("MemAvailable")

    @property
    def capture(self) -> CpuCapture | None:
        """The capture that this thread has begun."""
        return self._captures.get(threading.current_thread())

    def set_capture(self, capture: CpuCapture | None) -> None:
        """Start or stop recording this thread's work."""
        if capture is None:
            del self._captures[threading.current_thread()]
        else:
            self._captures[threading.current_thread()] = capture

    @property
    def is_capturing(self) -> bool:
        return self.capture is not None

    def allocate(self, size: int, pinned: bool = False) -> Allocation:
        memory: Allocation
        if pinned and (gpus := get_cuda_devices()):
            memory = PinnedMemory(gpus, size)
        else:
            try:
                memory = HostMemory(size)
            except (MemoryError, ValueError, OverflowError):
                raise out_of_memory(size, self) from None
        if self.watched and (capture := self.capture) is not None:
            capture.keep([memory])
        return memory

    def submit(self, work: Callable[[], object], keep: Iterable[Any] = ()) -> None:
        """Call `work` now, or during a capture record it to be called at each replay."""
        if self.watched and (capture := self.capture) is not None:
            capture.keep(keep)
            capture.steps.append(work)
        else:
            work()

    def memset(
        self, ptr: int, value: int, size: int, stream: Any = None, keep: Iterable[Any] = ()
    ) -> None:
        self.submit(lambda: ctypes.memset(ptr, value, size), keep)

    def copy(
        self, to: int, source: int, size: int, stream: Any = None, keep: Iterable[Any] = ()
    ) -> None:
        self.submit(lambda: ctypes.memmove(to, source, size), keep)

    def wait(self, stream: Any = None) -> None:
        if self.is_capturing:
            raise waits_in_capture(self)

    def synchronize(self) -> None:
        """There is never anything to wait for."""

    def release_later(self, owner: Any) -> None:
        """No work is ever queued, so nothing need be kept."""

    def make_current(self) -> None:
        """The CPU has no context."""


def _memory_figure(name: str) -> int:
    with open("/proc/meminfo", encoding="ascii") as file:
        figures = dict(line.split()[:2] for line in file)
    return 1024 * int(figures[f"{name}:"])


class _State(ctypes.Structure):
    """`program` in pool.c."""

    _fields_ = (
        ("entry", ctypes.c_void_p),
        ("argument_bytes", ctypes.c_int64),
        ("threads", ctypes.c_int),
        ("has_atomics", ctypes.c_int),
        ("has_loops", ctypes.c_int),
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
        has_loops: bool,
        prints: bool,
    ) -> None:
        self._library = load_library(image)
        address = ctypes.cast(self._library[entry], ctypes.c_void_p)
        self._state = _State(address, argument_bytes, threads, has_atomics, has_loops)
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

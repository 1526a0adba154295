"""Loading native code into this process, the thread pool included."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import os
import threading
from typing import Any

from ripstop.base.errors import Error
from ripstop.base.memory_file import memory_file
from ripstop.toolchain.build import binary_key, load_binary, store_binary
from ripstop.toolchain.clang import CpuCompiler
from ripstop.toolchain.result import BuildFailure, CodeOptions

_loads = itertools.count(1)


class Report(ctypes.Structure):
    """`report` in pool.c."""

    _fields_ = (
        ("site", ctypes.c_int64),
        ("values", ctypes.c_uint64 * 2),
        ("tid", ctypes.c_int * 4),
    )


def load_library(image: bytes) -> ctypes.CDLL:
    """Load a shared library from memory, so that the bytes that were checked are those that run."""
    _load_math()
    with memory_file(image) as descriptor:
        # The loader knows libraries by path, and descriptors are reused: spell each path anew.
        detour = f"{next(_loads):b}".replace("0", "/").replace("1", "./")
        return ctypes.CDLL(f"/proc/self/fd/{detour}{descriptor}", os.RTLD_NOW)


@functools.cache
def _load_math() -> None:
    ctypes.CDLL("libm.so.6", os.RTLD_GLOBAL)


class _Pool:
    """The pool's library. It is built at the first launch, beside the first kernel."""

    def __init__(self) -> None:
        self.library: Any = None
        self._lock = threading.Lock()

    def get(self) -> Any:
        with self._lock:
            if self.library is None:
                self.library = _build()
            return self.library

    def prefetch(self) -> None:
        """Start building in the background. `get` waits for that, or repeats it if it failed."""

        def attempt() -> None:
            with contextlib.suppress(Error):
                self.get()

        if self.library is None:
            threading.Thread(target=attempt, name="ripstop pool build").start()

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        if self.library is not None:
            self.library.rs_after_fork()


def _build() -> ctypes.CDLL:
    with open(os.path.join(os.path.dirname(__file__), "pool.c"), encoding="utf-8") as file:
        source = file.read()
    compiler, options = CpuCompiler(), CodeOptions()
    key = binary_key(compiler, source, options)
    binary = load_binary(key)
    if binary is None:
        try:
            binary = compiler.build(source, options, language="c")
        except BuildFailure as failure:
            raise Error(f"cannot build the CPU thread pool: {failure}") from None
        store_binary(key, binary, "(thread pool)", "cpu")
    library = load_library(binary.image)
    pointer = ctypes.c_void_p
    library.rs_launch.argtypes = (
        pointer,
        ctypes.c_char_p,
        ctypes.c_int64,
        ctypes.c_char_p,
        ctypes.c_int,
    )
    library.rs_launch.restype = ctypes.c_int64
    library.rs_last_fault.restype = ctypes.POINTER(Report)
    return library


pool = _Pool()
os.register_at_fork(after_in_child=pool.after_fork)

"""The CUDA driver, with every call's status checked."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
from typing import Any

from ripstop.base.errors import Error
from ripstop.toolchain.cuda import INSTALL_ADVICE

OLDEST_DRIVER = 13000
OUT_OF_MEMORY = 2

api: Any = None
"""`cuda.bindings.driver`, once `why_unavailable` has given None."""

forked = False
"""Whether this is the child of a process that had started CUDA, which a child cannot use."""


class DriverError(Error):
    """The driver refused a call."""

    __module__ = "ripstop"
    code = 0


def failure(call: str, status: Any) -> DriverError:
    """The error for a status other than success."""
    found, text = api.cuGetErrorString(status)
    meaning = text.decode() if not found else "no description"
    if forked:
        meaning += "; CUDA cannot be used after a fork, so start processes with 'spawn'"
    error = DriverError(f"{call} failed with {status.name} ({meaning})")
    error.code = int(status)
    return error


def call(name: str, *args: Any) -> Any:
    """Call a driver function. Gives its output, or a list if it has several."""
    status, *outputs = getattr(api, name)(*args)
    if status:
        raise failure(name, status)
    return outputs[0] if len(outputs) == 1 else outputs


@functools.cache
def why_unavailable() -> str | None:
    """Start the driver. Gives None if CUDA can be used, or else why not and what to do."""
    global api
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return (
            "no NVIDIA driver was found (libcuda.so.1 does not load). CUDA needs an NVIDIA GPU "
            "and its driver, version 580 or later."
        )
    try:
        api = importlib.import_module("cuda.bindings.driver")
    except ImportError:
        return f"there is an NVIDIA driver, but no `cuda-bindings`. {INSTALL_ADVICE}"
    try:
        call("cuInit", 0)
        version, count = call("cuDriverGetVersion"), call("cuDeviceGetCount")
    except RuntimeError as error:
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
        note = "" if hidden is None else f" CUDA_VISIBLE_DEVICES is {hidden!r}."
        return f"the NVIDIA driver did not start: {error}.{note}"
    if version < OLDEST_DRIVER:
        supported = f"{version // 1000}.{version % 1000 // 10}"
        return f"the NVIDIA driver supports CUDA {supported}. Update it to version 580 or later."
    os.register_at_fork(after_in_child=_after_fork)
    return None if count else "the NVIDIA driver reports no GPU."


def _after_fork() -> None:
    global forked
    forked = True


def has_gpu() -> bool:
    """Whether this machine shows an NVIDIA GPU that the user has not hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return os.path.exists("/dev/nvidiactl") and not hidden

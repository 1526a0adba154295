"""Finding devices by name, and the default device."""

from __future__ import annotations

import atexit
import functools
import os
import re
import sys
from typing import TypeAlias

from ripstop.base.errors import Error, also, warn
from ripstop.device.base import Device
from ripstop.device.cpu.device import CPU
from ripstop.device.cuda import driver
from ripstop.device.cuda.device import CudaDevice

DeviceLike: TypeAlias = Device | str | None

_by_name: dict[str | None, Device] = {"cpu": CPU}
"""The default device is under None."""
_started: list[CudaDevice] = []


@functools.cache
def get_cuda_devices() -> list[CudaDevice]:
    """Every GPU that can be used."""
    if driver.why_unavailable() is None:
        _started[:] = map(CudaDevice, range(driver.call("cuDeviceGetCount")))
    return _started


def get_devices() -> list[Device]:
    """The CPU, then every GPU."""
    return [CPU, *get_cuda_devices()]


def get_preferred_device() -> Device:
    """The first GPU, or the CPU if there is none."""
    return next(iter(get_cuda_devices()), CPU)


def get_device(ident: DeviceLike = None) -> Device:
    """The device with this name, such as "cpu" or "cuda:0". None gives the default device."""
    if isinstance(ident, Device):
        return ident
    if not isinstance(ident, str | None):
        raise also(Error, ValueError)(f"{ident!r} is not a device; use 'cpu' or 'cuda:0'")
    if ident == "cuda":
        default = get_device()
        return default if default.is_cuda else get_device("cuda:0")
    if ident not in _by_name:
        _by_name[ident] = _default() if ident is None else _find(ident)
    return _by_name[ident]


def _default() -> Device:
    reason = driver.why_unavailable()
    if reason is not None and driver.has_gpu():
        warn(f"running on the CPU although this machine has an NVIDIA GPU: {reason}")
    return get_preferred_device()


def _find(name: str) -> Device:
    match = re.fullmatch(r"cuda:(\d{1,9})", name)
    if match is None:
        raise also(Error, ValueError)(f"{name!r} is not a device; use 'cpu' or 'cuda:0'")
    found = get_cuda_devices()
    if int(match[1]) >= len(found):
        reason = (
            driver.why_unavailable() or f"the devices are {', '.join(map(str, get_devices()))}."
        )
        raise also(Error, ValueError)(f"device '{name}' is not available: {reason}")
    return found[int(match[1])]


def set_device(ident: DeviceLike) -> None:
    """Make a device the default."""
    _by_name[None] = get_device(ident)


def get_cuda_device(ordinal: int | None = None) -> Device:
    """The GPU with this number, or with None the current one."""
    return get_device("cuda" if ordinal is None else f"cuda:{ordinal}")


def get_cuda_device_count() -> int:
    """How many GPUs can be used."""
    return len(get_cuda_devices())


def is_cpu_available() -> bool:
    """True: the CPU is always there."""
    return True


def is_cuda_available() -> bool:
    """Whether a GPU can be used. `ripstop info` says why not."""
    return bool(get_cuda_devices())


def is_device_available(device: DeviceLike) -> bool:
    """Whether a device of this name can be used."""
    return any(each == device for each in get_devices())


def synchronize() -> None:
    """Wait for all work on every device, and raise any fault that it had."""
    for device in _started:
        device.synchronize()


def synchronize_device(device: DeviceLike = None) -> None:
    """Wait for all work on one device, and raise any fault that it had."""
    get_device(device).synchronize()


@atexit.register
def _report_uncollected_faults() -> None:
    if driver.forked:
        return
    try:
        synchronize()
    except Error as error:
        print(
            f"ripstop: an error was never collected:\n{type(error).__name__}: {error}",
            file=sys.stderr,
        )
        # Only leaving at once can still change the exit status, so run the other handlers first.
        atexit.unregister(_report_uncollected_faults)
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)

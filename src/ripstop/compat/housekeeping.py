"""Warp's functions for loading modules, clearing caches and logging."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Self

from ripstop.base.settings import config
from ripstop.device.registry import DeviceLike, get_device
from ripstop.runtime.modules import Module
from ripstop.toolchain import cache

__all__ = [
    "LOG_DEBUG",
    "LOG_ERROR",
    "LOG_INFO",
    "LOG_WARNING",
    "ScopedLogLevel",
    "clear_kernel_cache",
    "clear_lto_cache",
    "force_load",
    "load_module",
]

LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR = 10, 20, 30, 40


class ScopedLogLevel:
    """Sets `config.log_level` inside a `with` block."""

    def __init__(self, log_level: int) -> None:
        self.log_level = log_level

    def __enter__(self) -> Self:
        self._before, config.log_level = config.log_level, self.log_level
        return self

    def __exit__(self, *exception: object) -> None:
        config.log_level = self._before


def clear_kernel_cache() -> None:
    """Delete the compiled kernels on disk. Those that this process has loaded keep working."""
    cache.trim(0)


def clear_lto_cache() -> None:
    """Does nothing, as Ripstop keeps no link-time objects."""


def force_load(
    device: DeviceLike | Sequence[DeviceLike] = None,
    modules: Sequence[Module] | None = None,
    block_dim: int | None = None,
    max_workers: int | None = None,
) -> None:
    """Checks that the devices exist. Each kernel compiles on its own, at its first launch."""
    for each in (
        device if isinstance(device, Sequence) and not isinstance(device, str) else [device]
    ):
        get_device(each)


def load_module(
    module: Module | ModuleType | str | None = None,
    device: DeviceLike | Sequence[DeviceLike] = None,
    recursive: bool = False,
    block_dim: int | None = None,
    max_workers: int | None = None,
) -> None:
    """Checks that the devices exist. Each kernel compiles on its own, at its first launch."""
    force_load(device)

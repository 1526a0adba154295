"""`ripstop.config`: validated settings, with defaults from the environment."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ripstop.base.errors import suggest
from ripstop.base.version import WARP_API_VERSION

_WORDS = {"1": True, "on": True, "true": True, "yes": True}
_WORDS |= {"0": False, "off": False, "false": False, "no": False}


def flag(value: Any) -> bool:
    """A setting that is on or off."""
    word = str(value).strip().lower()
    if word not in _WORDS:
        raise ValueError("use True or False (1 or 0 in the environment)")
    return _WORDS[word]


def whole(least: int, most: int) -> Callable[[Any], int]:
    """A parser for a whole number within bounds."""

    def parse(value: Any) -> int:
        try:
            number = int(value) if isinstance(value, str) else operator.index(value)
        except (TypeError, ValueError):
            raise ValueError("use a whole number") from None
        if not least <= number <= most:
            raise ValueError(f"use a number from {least} to {most}")
        return number

    return parse


def check_level(value: Any) -> str:
    """The value of a `checks` setting."""
    if value == "sanitize":
        raise ValueError("the sanitizer is not supported yet; use 'on' or 'off'")
    if value not in ("on", "off"):
        raise ValueError("use 'on' or 'off'")
    return str(value)


def _path(value: Any) -> str | None:
    if not isinstance(value, str | os.PathLike | None):
        raise ValueError("use a path, or None for the default")
    return None if value is None else os.path.abspath(os.path.expanduser(value))


def _no_simulation(value: Any) -> None:
    if value is not None:
        raise ValueError("the simulated device is not supported yet")


def _usable_cores() -> int:
    """The cores in this process's affinity mask, capped by its cgroup's CPU quota."""
    cores = len(os.sched_getaffinity(0))
    if os.access("/sys/fs/cgroup/cpu.max", os.R_OK):
        with open("/sys/fs/cgroup/cpu.max") as file:
            quota, period = file.read().split()
        if quota != "max":
            cores = min(cores, -(-int(quota) // int(period)))
    return cores


# name: (parser, default, environment variable)
_SETTINGS: dict[str, tuple[Callable[[Any], Any], Any, str | None]] = {
    "checks": (check_level, "on", "RIPSTOP_CHECKS"),
    "cpu_threads": (whole(1, 1024), min(_usable_cores(), 1024), "RIPSTOP_CPU_THREADS"),
    "serial": (flag, False, "RIPSTOP_SERIAL"),
    "llvm_cuda": (flag, False, "RIPSTOP_LLVM_CUDA"),
    "simulate": (_no_simulation, None, "RIPSTOP_SIMULATE"),
    "kernel_cache_dir": (_path, None, "RIPSTOP_CACHE_DIR"),
    "cache_kernels": (flag, True, None),
    "cache_size_mb": (whole(1, 2**30), 2048, "RIPSTOP_CACHE_SIZE_MB"),
    "clang": (_path, None, "RIPSTOP_CLANG"),
    "dump_dir": (_path, None, "RIPSTOP_DUMP_DIR"),
    "verify_ir": (flag, False, "RIPSTOP_VERIFY_IR"),
    "max_unroll": (whole(0, 4096), 16, None),
    "verify_cuda": (flag, False, None),
    "print_launches": (flag, False, None),
}


class Settings(ModuleType):
    """Ripstop's settings. docs/settings.md describes each one."""

    checks: str
    cpu_threads: int
    serial: bool
    llvm_cuda: bool
    simulate: str | None
    kernel_cache_dir: str | None
    cache_kernels: bool
    cache_size_mb: int
    clang: str | None
    dump_dir: str | None
    verify_ir: bool
    max_unroll: int
    verify_cuda: bool
    print_launches: bool
    version: str
    _epoch: int

    def __init__(self) -> None:
        super().__init__("ripstop.config", self.__doc__)
        vars(self).update(_epoch=0, version=WARP_API_VERSION)
        for name, (parse, default, variable) in _SETTINGS.items():
            text = os.environ.get(variable, "") if variable else ""
            vars(self)[name] = parsed(str(variable), parse, text) if text else default

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTINGS:
            value = parsed(f"config.{name}", _SETTINGS[name][0], value)
        elif name not in vars(self) and not name.startswith("__"):
            raise _unknown(self, name)
        vars(self)[name] = value
        settings_changed()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise _unknown(self, name)


def _unknown(settings: Settings, name: str) -> AttributeError:
    return AttributeError(f"Ripstop has no setting '{name}'.{suggest(name, vars(settings))}")


def parsed(label: str, parse: Callable[[Any], Any], value: Any) -> Any:
    """`parse(value)`, with the setting's name in the error."""
    try:
        return parse(value)
    except ValueError as error:
        raise ValueError(f"{label} cannot be {value!r}: {error}") from None


def settings_changed() -> None:
    """Make every kernel look at its options again before its next launch."""
    vars(config)["_epoch"] += 1


config = Settings()

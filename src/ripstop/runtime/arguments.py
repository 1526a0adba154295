"""Checking a launch's arguments and packing them into bytes."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from ripstop.base.errors import LaunchError, also
from ripstop.base.limits import MAX_RANK
from ripstop.device.base import Device
from ripstop.device.loans import lend
from ripstop.runtime.arrays.core import array
from ripstop.runtime.arrays.foreign import borrow
from ripstop.types.annotations import type_of
from ripstop.types.model import BFLOAT16, BOOL, Array, Composite, Scalar, Type
from ripstop.types.structs import pack

Packer = Callable[[Any], bytes]
_REFUSALS = (TypeError, OverflowError, ValueError, BufferError)


def argument_type(kernel: str, name: str, declared: Type, value: Any) -> Type:
    """The type that a launch's argument gives a parameter, which may be generic."""
    if not declared.generic:
        return declared
    try:
        wanted = declared if isinstance(declared, Array) else None
        found = type_of(value) or type_of(borrow(value, wanted, is_argument=True))
        if found is None or not declared.accepts(found):
            raise TypeError(f"expected {declared}, got {found or type(value).__name__}")
        if isinstance(found, Array) and found.ndim > MAX_RANK:
            raise TypeError(f"a kernel's array has at most {MAX_RANK} axes, not {found.ndim}")
    except _REFUSALS as error:
        raise _refused(kernel, name, error) from None
    return found


def _refused(kernel: str, name: str, error: Exception) -> LaunchError:
    natural = next((c for c in _REFUSALS[:-1] if isinstance(error, c)), ValueError)
    return also(LaunchError, natural)(f"kernel '{kernel}', argument '{name}': {error}")


def make_packer(kernel: str, name: str, kind: Type, device: Device, written: set[int]) -> Packer:
    """What packs one parameter. `written` has the offsets of the arrays that the kernel writes."""
    padding = bytes(-kind.size % 8)

    def checked(value: Any) -> bytes:
        try:
            if isinstance(kind, Array) and value is not None and not hasattr(value, "_rs_type"):
                borrowed = borrow(value, kind, is_argument=True)
                if borrowed is not None and borrowed._rs_type is kind:
                    _admit(borrowed, device, bool(written), set())
                    return borrowed._descriptor
                value = value if borrowed is None else borrowed
            held: list[tuple[int, array]] = []
            data = pack(kind, value, held)
            for offset, each in held:
                if each.device is not device or not each._plain_descriptor:
                    _admit(each, device, offset in written, set())
        except _REFUSALS as error:
            raise _refused(kernel, name, error) from None
        return data + padding

    if isinstance(kind, Array):

        def pack_array(value: Any) -> bytes:
            if type(value) is array and value._rs_type is kind and value.device is device:
                return value._plain_descriptor or checked(value)
            return checked(value)

        return pack_array
    if (
        isinstance(kind, Composite)
        and isinstance(kind.dtype, Scalar)
        and kind.dtype is not BFLOAT16
    ):
        together = struct.Struct(f"<{kind.length}{kind.dtype.code}{len(padding)}x").pack

        def pack_composite(value: Any) -> bytes:
            if getattr(type(value), "_rs_type", None) is kind:
                return together(*value._items)
            return checked(value)

        return pack_composite
    if kind is BOOL:
        no, yes = checked(False), checked(True)
        return lambda value: yes if value is True else no if value is False else checked(value)
    if not isinstance(kind, Scalar) or kind is BFLOAT16:
        return checked
    direct = struct.Struct(f"<{kind.code}{len(padding)}x").pack

    def pack_number(value: Any) -> bytes:
        try:
            return direct(value)
        except (struct.error, OverflowError, TypeError):
            return checked(value)

    return pack_number


def _admit(value: array, device: Device, is_written: bool, seen: set[int]) -> None:
    """Check an array, and tell the launch if it is in memory that Ripstop does not own."""
    if value.device is None:
        return
    if value.device is not device and not (value.pinned and device.is_cuda):
        raise ValueError(
            f"the array is on {value.device}, but the launch is on {device}. "
            f"Move it with .to('{device}'), or launch with device='{value.device}'."
        )
    if is_written and value.readonly:
        raise ValueError("the kernel writes to this array, but its memory is read-only")
    if not value.is_aligned:
        raise ValueError(
            f"the array's address or strides are not multiples of {value._kind.align} "
            "bytes, as its dtype needs. Pass a copy of it."
        )
    storage = value._storage
    if value.pinned and device.is_cpu:
        storage.settle()
    if storage.owner_stream or not storage.frees_in_order:
        lend(storage, storage.owner_stream() if storage.owner_stream else None)
    if storage.held and id(storage) not in seen:
        seen.add(id(storage))
        for inner in storage.held.values():
            try:
                if inner.readonly:
                    raise ValueError("its memory is read-only, and the kernel could write to it")
                _admit(inner, device, True, seen)
            except ValueError as error:
                raise ValueError(f"a {value._kind} in it holds {inner!r}, but {error}") from None

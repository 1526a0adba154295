"""Checking a launch's arguments and packing them into bytes."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from ripstop.base.errors import LaunchError, also
from ripstop.device.base import Device
from ripstop.runtime.arrays.core import array, borrow
from ripstop.types.annotations import type_of
from ripstop.types.model import BFLOAT16, BOOL, Array, Scalar, Type
from ripstop.types.structs import pack

Packer = Callable[[Any], bytes]


def argument_type(kernel: str, name: str, declared: Type, value: Any) -> Type:
    """The type that a launch's argument gives a parameter, which may be generic."""
    if not declared.generic:
        return declared
    found = type_of(value) or type_of(borrow(value, None))
    if found is None or not declared.accepts(found):
        raise also(LaunchError, TypeError)(
            f"kernel '{kernel}', argument '{name}': expected {declared}, "
            f"got {found or type(value).__name__}"
        )
    return found


def make_packer(kernel: str, name: str, kind: Type, device: Device, written: set[int]) -> Packer:
    """What packs one parameter. `written` has the offsets of the arrays that the kernel writes."""
    padding = bytes(-kind.size % 8)

    def checked(value: Any) -> bytes:
        try:
            if isinstance(kind, Array) and not hasattr(value, "_rs_type"):
                value = borrow(value, kind) or value
            held: list[tuple[int, array]] = []
            data = pack(kind, value, held)
            for offset, each in held:
                _check_array(each, device, offset in written)
        except (TypeError, ValueError, OverflowError) as error:
            natural = next(
                c for c in (TypeError, OverflowError, ValueError) if isinstance(error, c)
            )
            raise also(LaunchError, natural)(
                f"kernel '{kernel}', argument '{name}': {error}"
            ) from None
        return data + padding

    if isinstance(kind, Array):

        def pack_array(value: Any) -> bytes:
            if type(value) is array and value._rs_type is kind and value.device is device:
                return value._plain_descriptor or checked(value)
            return checked(value)

        return pack_array
    if not isinstance(kind, Scalar) or kind in (BFLOAT16, BOOL):
        return checked
    direct = struct.Struct(f"<{kind.code}{len(padding)}x").pack

    def pack_number(value: Any) -> bytes:
        try:
            return direct(value)
        except (struct.error, OverflowError, TypeError):
            return checked(value)

    return pack_number


def _check_array(value: array, device: Device, is_written: bool) -> None:
    if value.device is not device and not (value.pinned and device.is_cuda):
        raise ValueError(
            f"the array is on {value.device}, but the launch is on {device}. "
            f"Move it with .to('{device}'), or launch with device='{value.device}'."
        )
    if value.size and not value.has_data:
        raise ValueError("the array has a shape but no data")
    if is_written and value.readonly:
        raise ValueError("the kernel writes to this array, but its memory is read-only")
    if not value.is_aligned:
        raise ValueError(
            f"the array's address or strides are not multiples of {value._rs_type.dtype.align} "
            "bytes, as its dtype needs. Pass a copy of it."
        )

"""Deciding when CPU threads add to copies of an array, in place of contended atomics."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable

from ripstop.compiler.abi import HEADER, Layout
from ripstop.compiler.facts import Summary
from ripstop.device.cpu.device import PRIVATE_ARRAY
from ripstop.ir.interpret import Descriptor, decode
from ripstop.types.model import Array, Scalar, scalar_of

_FEWEST_INDICES = 1024
_MOST_BYTES = 256 << 20
_ADDRESS = struct.Struct("<Q")


def find_privates(
    summary: Summary, layout: Layout, body: bytes, count: int, threads: int
) -> Callable[[bytes], bytes] | None:
    """What gives the pool's PRIVATE_ARRAY records for a launch of this shape, if copies would pay.

    It gives none for arguments in which one of those arrays overlaps another.
    """
    if not summary.private or threads == 1 or count < _FEWEST_INDICES:
        return None
    records, spans, elements = b"", {}, 0
    for at, slot in enumerate(layout.slots):
        if not isinstance(slot.type, Array):
            continue
        value: Descriptor = decode(slot.type, body, slot.offset)
        spans[at] = (HEADER.size + slot.offset, *_span(value, slot.type.dtype.size))
        if at in summary.private:
            scalar, size = scalar_of(slot.type), math.prod(value.shape) * slot.type.dtype.size
            if not isinstance(scalar, Scalar) or scalar.size < 4 or spans[at][1:] != (0, size):
                return None
            records += PRIVATE_ARRAY.pack(
                spans[at][0], size // scalar.size, scalar.size, scalar.is_float
            )
            elements += size // scalar.size
    # Zeroing and merging a cell costs a fraction of one contended atomic.
    if elements * threads > min(4 * count, _MOST_BYTES // 8):
        return None

    def privates(arguments: bytes) -> bytes:
        ranges = {}
        for at, (offset, low, high) in spans.items():
            (address,) = _ADDRESS.unpack_from(arguments, offset)
            ranges[at] = (address + low, address + high)
        for at in summary.private:
            low, high = ranges[at]
            if any(other != at and a < high and low < b for other, (a, b) in ranges.items()):
                return b""
        return records

    return privates


def _span(value: Descriptor, element: int) -> tuple[int, int]:
    """The bytes that an array covers, from its address."""
    if 0 in value.shape:
        return 0, 0
    reaches = [(n - 1) * stride for n, stride in zip(value.shape, value.strides, strict=True)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + element

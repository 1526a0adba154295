"""What every device offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ripstop.base.errors import KernelFault

Explain = Callable[[int, Sequence[int], Sequence[int]], KernelFault]
"""Makes the exception for a fault from its site number, its values' bits and its `tid()`."""


class Allocation(Protocol):
    """Memory that is freed when this object is."""

    ptr: int


class Device(ABC):
    """The CPU or a GPU. It compares equal to its alias, such as "cuda:0"."""

    alias: str
    name: str
    ordinal: int = -1
    arch: int = 0
    """The compute capability, such as 90. It is 0 for the CPU."""
    is_cpu = False
    is_cuda = False

    @abstractmethod
    def allocate(self, size: int, pinned: bool = False) -> Allocation:
        """Uninitialised memory. Raises MemoryError with the size if there is not enough."""

    @abstractmethod
    def memset(self, ptr: int, value: int, size: int) -> None:
        """Set bytes, in order with launches."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work on the device, and raise any fault that it had."""

    def __eq__(self, other: Any) -> bool:
        if isinstance(other, str):
            return other == self.alias or (other == "cuda" and self.ordinal == 0)
        return other is self

    def __hash__(self) -> int:
        return hash(self.alias)

    def __str__(self) -> str:
        return self.alias

    def __repr__(self) -> str:
        return repr(self.alias)


def out_of_memory(size: int, device: Device, detail: str = "") -> MemoryError:
    """The error for a failed allocation."""
    return MemoryError(f"cannot allocate {size} bytes ({size / 2**30:.2f} GiB) on {device}{detail}")

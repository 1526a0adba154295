"""Memory pools, and one GPU's access to another's memory."""

from __future__ import annotations

import numbers
from collections.abc import Callable

from ripstop.base.errors import Error, also
from ripstop.device.cuda import memory, peers
from ripstop.device.cuda.device import CudaDevice
from ripstop.device.registry import DeviceLike, get_device


def _pooled(ident: DeviceLike) -> CudaDevice:
    device = get_device(ident)
    if not isinstance(device, CudaDevice) or not device.is_mempool_supported:
        raise also(Error, ValueError)(f"'{device}' has no memory pool; only CUDA devices have one")
    return device


def is_mempool_supported(device: DeviceLike) -> bool:
    """Whether a device has a memory pool."""
    return get_device(device).is_mempool_supported


def is_mempool_enabled(device: DeviceLike) -> bool:
    """Whether a device allocates from its pool, which is the default."""
    return get_device(device).is_mempool_enabled


def set_mempool_enabled(device: DeviceLike, enable: bool) -> None:
    """Choose whether a device's later allocations come from its pool."""
    (_pooled(device) if enable else get_device(device)).is_mempool_enabled = bool(enable)


def get_mempool_release_threshold(device: DeviceLike = None) -> int:
    """The bytes that a device's pool keeps rather than give back to the system."""
    return memory.pool_attribute(_pooled(device).pool, "RELEASE_THRESHOLD")


def set_mempool_release_threshold(device: DeviceLike, threshold: float) -> None:
    """Let a pool keep this many bytes, or from 0 to 1 this share of the device's memory."""
    gpu = _pooled(device)
    if not isinstance(threshold, numbers.Real) or not 0 <= threshold < 2**64:
        raise ValueError(f"a threshold is a size in bytes or a share up to 1, not {threshold!r}")
    size = threshold * gpu.total_memory if threshold <= 1 else threshold
    memory.set_release_threshold(gpu.pool, int(size))


def get_mempool_used_mem_current(device: DeviceLike = None) -> int:
    """The bytes of a device's pool that are in use."""
    return memory.pool_attribute(_pooled(device).pool, "USED_MEM_CURRENT")


def get_mempool_used_mem_high(device: DeviceLike = None) -> int:
    """The most bytes of a device's pool that have been in use at once."""
    return memory.pool_attribute(_pooled(device).pool, "USED_MEM_HIGH")


def _pair(target: DeviceLike, peer: DeviceLike) -> tuple[CudaDevice, CudaDevice] | None:
    """The peer and then the target, if the first can be allowed to reach the second."""
    owner, user = get_device(target), get_device(peer)
    if isinstance(owner, CudaDevice) and isinstance(user, CudaDevice):
        return (user, owner) if peers.is_possible(user, owner) else None
    return None


def _set_access(
    change: Callable[[CudaDevice, CudaDevice, bool], None],
    target: DeviceLike,
    peer: DeviceLike,
    enable: bool,
) -> None:
    pair = _pair(target, peer)
    if pair is None and enable:
        raise also(Error, ValueError)(
            f"'{get_device(peer)}' cannot be given access to the memory of '{get_device(target)}': "
            "that needs two CUDA devices with a peer link"
        )
    if pair is not None and pair[0] is not pair[1]:
        change(*pair, bool(enable))


def is_peer_access_supported(target_device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether the peer can be allowed to reach the target's unpooled memory."""
    return _pair(target_device, peer_device) is not None


def is_peer_access_enabled(target_device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether the peer has been allowed to reach the target's unpooled memory."""
    pair = _pair(target_device, peer_device)
    return pair is not None and (pair[0] is pair[1] or pair[1] in pair[0].peers)


def set_peer_access_enabled(
    target_device: DeviceLike, peer_device: DeviceLike, enable: bool
) -> None:
    """Allow or forbid the peer to reach the target's unpooled memory."""
    _set_access(peers.set_unpooled_access, target_device, peer_device, enable)


def is_mempool_access_supported(target_device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether the peer can be allowed to reach the target's pool."""
    return is_mempool_supported(target_device) and _pair(target_device, peer_device) is not None


def is_mempool_access_enabled(target_device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether the peer can reach the target's pool."""
    pair = _pair(target_device, peer_device)
    return pair is not None and pair[1].is_mempool_supported and peers.can_reach_pool(*pair)


def set_mempool_access_enabled(
    target_device: DeviceLike, peer_device: DeviceLike, enable: bool
) -> None:
    """Allow or forbid the peer to reach the target's pool."""
    _set_access(peers.set_pool_access, target_device, peer_device, enable)


class _ScopedSwitch:
    """Holds a setting of some devices for a `with` block."""

    def __init__(
        self,
        read: Callable[..., bool],
        write: Callable[..., None],
        devices: tuple[DeviceLike, ...],
        enable: bool,
    ) -> None:
        self._read, self._write, self.enable = read, write, enable
        self._devices = tuple(map(get_device, devices))

    def __enter__(self) -> None:
        self.saved_setting = self._read(*self._devices)
        self._write(*self._devices, self.enable)

    def __exit__(self, *exception: object) -> None:
        self._write(*self._devices, self.saved_setting)


class ScopedMempool(_ScopedSwitch):
    """`set_mempool_enabled` for a `with` block."""

    def __init__(self, device: DeviceLike, enable: bool) -> None:
        super().__init__(is_mempool_enabled, set_mempool_enabled, (device,), enable)


class ScopedMempoolAccess(_ScopedSwitch):
    """`set_mempool_access_enabled` for a `with` block."""

    def __init__(self, target_device: DeviceLike, peer_device: DeviceLike, enable: bool) -> None:
        devices = (target_device, peer_device)
        super().__init__(is_mempool_access_enabled, set_mempool_access_enabled, devices, enable)


class ScopedPeerAccess(_ScopedSwitch):
    """`set_peer_access_enabled` for a `with` block."""

    def __init__(self, target_device: DeviceLike, peer_device: DeviceLike, enable: bool) -> None:
        devices = (target_device, peer_device)
        super().__init__(is_peer_access_enabled, set_peer_access_enabled, devices, enable)

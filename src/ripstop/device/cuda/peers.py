"""Letting one GPU reach another's memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ripstop.device.cuda import driver

if TYPE_CHECKING:
    from ripstop.device.cuda.device import CudaDevice

_ALREADY_ENABLED, _NOT_ENABLED = 704, 705


def is_possible(peer: CudaDevice, target: CudaDevice) -> bool:
    """Whether the hardware lets `peer` reach the memory of `target`."""
    return peer is target or bool(driver.call("cuDeviceCanAccessPeer", peer.handle, target.handle))


def set_unpooled_access(peer: CudaDevice, target: CudaDevice, enable: bool) -> None:
    """Allow or forbid `peer` to reach what `target` allocates outside its pool."""
    peer.make_current()
    try:
        if enable:
            driver.call("cuCtxEnablePeerAccess", target.context_handle, 0)
        else:
            driver.call("cuCtxDisablePeerAccess", target.context_handle)
    except driver.DriverError as error:
        if error.code != (_ALREADY_ENABLED if enable else _NOT_ENABLED):
            raise
    (peer.peers.add if enable else peer.peers.discard)(target)


def _locate(location: Any, device: CudaDevice) -> Any:
    location.type = driver.api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    location.id = device.ordinal
    return location


def can_reach_pool(peer: CudaDevice, target: CudaDevice) -> bool:
    """Whether `peer` can reach what `target` allocates from its pool."""
    if peer is target:
        return True
    location = _locate(driver.api.CUmemLocation(), peer)
    return bool(driver.call("cuMemPoolGetAccess", target.pool, location))


def set_pool_access(peer: CudaDevice, target: CudaDevice, enable: bool) -> None:
    """Allow or forbid `peer` to reach what `target` allocates from its pool."""
    access, flags = driver.api.CUmemAccessDesc(), driver.api.CUmemAccess_flags
    _locate(access.location, peer)
    access.flags = (
        flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE if enable else flags.CU_MEM_ACCESS_FLAGS_PROT_NONE
    )
    driver.call("cuMemPoolSetAccess", target.pool, [access], 1)

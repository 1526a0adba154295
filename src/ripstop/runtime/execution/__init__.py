"""Running work: launches, devices, streams, events, graphs and timers."""

from ripstop.device.base import Device
from ripstop.device.registry import (
    DeviceLike,
    get_cuda_device,
    get_cuda_device_count,
    get_cuda_devices,
    get_device,
    get_devices,
    get_preferred_device,
    is_cpu_available,
    is_cuda_available,
    is_device_available,
    set_device,
    synchronize,
    synchronize_device,
)
from ripstop.runtime.execution.launch import launch

__all__ = [
    "Device",
    "DeviceLike",
    "get_cuda_device",
    "get_cuda_device_count",
    "get_cuda_devices",
    "get_device",
    "get_devices",
    "get_preferred_device",
    "is_cpu_available",
    "is_cuda_available",
    "is_device_available",
    "launch",
    "set_device",
    "synchronize",
    "synchronize_device",
]

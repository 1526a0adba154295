"""Questions about CUDA, and about a kernel as a GPU sees it."""

from __future__ import annotations

import importlib
from typing import cast

from ripstop.base.errors import Error
from ripstop.base.limits import MAX_BLOCK_DIM
from ripstop.base.settings import parsed, whole
from ripstop.compiler.facts import Facts
from ripstop.device.base import Device
from ripstop.device.cuda import driver
from ripstop.device.cuda.events import expect
from ripstop.device.cuda.program import CudaProgram
from ripstop.device.registry import DeviceLike, get_device, is_cuda_available, require_cuda
from ripstop.runtime.kernel import Kernel
from ripstop.toolchain.cuda import nvrtc_version


def get_cuda_driver_version() -> tuple[int, int] | None:
    """The CUDA version that the driver supports, or None if CUDA cannot be used."""
    if not is_cuda_available():
        return None
    version = driver.call("cuDriverGetVersion")
    return version // 1000, version % 1000 // 10


def get_cuda_toolkit_version() -> tuple[int, int] | None:
    """The version of NVRTC, or None if it is not installed."""
    try:
        major, minor, *_ = nvrtc_version()
    except Error:
        return None
    return major, minor


def get_cuda_supported_archs() -> list[int]:
    """The architectures that NVRTC compiles for, such as 90. Empty if it is not installed."""
    if get_cuda_toolkit_version() is None:
        return []
    status, archs = importlib.import_module("cuda.bindings.nvrtc").nvrtcGetSupportedArchs()
    if status:
        raise Error(f"nvrtcGetSupportedArchs failed with {status.name}")
    return sorted(archs)


def _program(kernel: Kernel, device: Device) -> CudaProgram:
    """The variant that is right for every launch. Those that assume more are seldom larger."""
    if kernel.is_generic:
        raise Error(f"kernel '{kernel.key}' is generic; give it types with wp.overload() first")
    plan = kernel.plan(device, ())
    return cast(CudaProgram, plan.program(Facts(plan.summary.tid_rank or 1), 0))


def get_suggested_block_size(kernel: Kernel, device: DeviceLike = None) -> tuple[int, int]:
    """The block size with the best occupancy, and the blocks that fill the GPU. (1, 1) on a CPU."""
    expect(Kernel, kernel)
    target = get_device(device)
    return _program(kernel, target).fullest_blocks() if target.is_cuda else (1, 1)


def get_cuda_kernel_properties(
    kernel: Kernel, device: DeviceLike = None, block_dim: int | None = None
) -> dict[str, int]:
    """Each thread's `register_count` and `local_memory_size`, which no `block_dim` changes."""
    expect(Kernel, kernel)
    if block_dim is not None:
        parsed("block_dim", whole(1, MAX_BLOCK_DIM), block_dim)
    program = _program(kernel, require_cuda(device, "has no CUDA kernels"))
    return {
        "register_count": program.registers,
        "local_memory_size": program.attribute("LOCAL_SIZE_BYTES"),
    }

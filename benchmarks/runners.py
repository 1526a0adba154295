"""The ways of running a case. Each gives a Run, or None if it has no such kernel."""

import ctypes
import functools
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ripstop

HERE = Path(__file__).parent


class Run(NamedTuple):
    launch: Callable[[], None]
    wait: Callable[[], None]
    result: Callable[[], np.ndarray]


@functools.cache
def load_kernels(framework, label):
    """kernels.py under a framework. Each label gets its own module, and so its own options."""
    spec = importlib.util.spec_from_file_location(f"kernels_{label}", HERE / "kernels.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    module.wp = framework
    spec.loader.exec_module(module)
    return module


def load_warp():
    """Warp with its messages off, or None if it is not installed."""
    if importlib.util.find_spec("warp") is None:
        return None
    import warp

    warp.config.log_level = warp.LOG_ERROR
    warp.config.enable_backward = False
    return warp


def _inputs(framework, module, name, device):
    kernel, dim, given = module.CASES[name](np.random.default_rng(0), device != "cpu")
    args = [
        framework.array(arg[0], dtype=arg[1], device=device) if isinstance(arg, tuple) else arg
        for arg in given
    ]
    return kernel, dim, args


def under_warp(name, device):
    warp = load_warp()
    kernel, dim, args = _inputs(warp, load_kernels(warp, "warp"), name, device)
    return Run(
        lambda: warp.launch(kernel, dim, args, device=device), warp.synchronize, args[-1].numpy
    )


def under_ripstop(name, device, checks="on", llvm_cuda=False, label=None):
    module = load_kernels(ripstop, label or f"{checks}_{llvm_cuda}")
    ripstop.set_module_options({"checks": checks}, module)
    kernel, dim, args = _inputs(ripstop, module, name, device)

    def launch():
        if ripstop.config.llvm_cuda != llvm_cuda:
            ripstop.config.llvm_cuda = llvm_cuda
        ripstop.launch(kernel, dim, args, device=device)

    return Run(launch, ripstop.synchronize, args[-1].numpy)


@functools.cache
def _plain_module(arch):
    from ripstop.device.cuda import driver
    from ripstop.toolchain.cuda import Nvrtc
    from ripstop.toolchain.result import CodeOptions

    source = (HERE / "plain.cu").read_text()
    return source, driver.call("cuModuleLoadData", Nvrtc(arch).build(source, CodeOptions()).image)


def as_plain_cuda(name, device):
    from ripstop.device.cuda import driver

    gpu = ripstop.get_device(device)
    gpu.make_current()
    source, module = _plain_module(gpu.arch)
    if f"KERNEL {name}(" not in source:
        return None
    function = driver.call("cuModuleGetFunction", module, name.encode())
    _, dim, args = _inputs(ripstop, load_kernels(ripstop, "plain"), name, device)
    dim = dim if isinstance(dim, tuple) else (dim,)
    kinds = {int: ctypes.c_int, float: ctypes.c_float}
    values = tuple(getattr(arg, "ptr", arg) for arg in (*dim, *args))
    types = tuple(kinds.get(type(arg), ctypes.c_void_p) for arg in (*dim, *args))
    grid = [-(-dim[-1] // 256), *dim[-2::-1], 1, 1][:3]

    def launch(args=args):  # The default keeps the arrays alive.
        stream = gpu.stream.cuda_stream
        driver.call("cuLaunchKernel", function, *grid, 256, 1, 1, 0, stream, (values, types), 0)

    return Run(launch, ripstop.synchronize, args[-1].numpy)

"""`launch`."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from ripstop.base.errors import Error, LaunchError, also
from ripstop.base.limits import MAX_DIM, MAX_LAUNCH_SIZE, MAX_RANK
from ripstop.base.settings import config
from ripstop.device.cuda.streams import Stream
from ripstop.device.registry import DeviceLike, get_device
from ripstop.runtime.kernel import Kernel


def launch(
    kernel: Kernel,
    dim: int | Sequence[int],
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    adj_inputs: Sequence[Any] = (),
    adj_outputs: Sequence[Any] = (),
    device: DeviceLike = None,
    stream: Stream | None = None,
    adjoint: bool = False,
    record_tape: bool = True,
    record_cmd: bool = False,
    max_blocks: int = 0,
    block_dim: int | None = None,
) -> Any:
    """Run a kernel once for each index of `dim`, with the arguments `inputs` and then `outputs`.

    On the CPU this returns when the kernel is done. On a GPU it returns at once, and a fault is
    raised by the next call that waits for the device. With no `block_dim`, one that fits is chosen.
    """
    try:
        if not isinstance(kernel, Kernel):
            raise also(LaunchError, TypeError)(f"launch() takes a @wp.kernel, not {kernel!r}")
        if adjoint:
            raise also(LaunchError, NotImplementedError)("gradients are not supported yet")
        target: Any = get_device(device) if stream is None else stream.device
        shape = (dim,) if type(dim) is int and 0 <= dim <= MAX_DIM else launch_shape(kernel, dim)
        args = (*inputs, *outputs)
        plan = kernel.plan(target, args)
        body = plan.pack(args if len(args) == len(plan.packers) else kernel.complete(args))
        header, run = plan.prepare(shape, body, block_dim, max_blocks)
        if config.print_launches:
            print(f"kernel: {kernel.key} dim: {shape} device: {target}")
        run(header + body, (stream or target.stream) if target.is_cuda else None)
        if config.verify_cuda:
            target.synchronize()
    except Error as error:
        # The message shows the user's code. Ripstop's own frames would only bury it.
        raise error.with_traceback(None) from error.__cause__


def launch_shape(kernel: Kernel, dim: Any) -> tuple[int, ...]:
    """`dim` as a tuple of lengths that a launch can have."""
    try:
        lengths = (dim,) if hasattr(dim, "__index__") and not getattr(dim, "ndim", 0) else dim
        shape = tuple(map(operator.index, lengths))
    except TypeError:
        problem = f"dim must be an integer or a sequence of integers, not {dim!r}"
        raise also(LaunchError, TypeError)(f"kernel '{kernel.key}': {problem}") from None
    if not 1 <= len(shape) <= MAX_RANK:
        problem = f"has {len(shape)} axes, but a launch has from 1 to {MAX_RANK}"
    elif min(shape) < 0:
        problem = "is negative"
    elif max(shape) > MAX_DIM:
        problem = f"is too large: tid() is an int32, so an axis has at most {MAX_DIM} indices"
    elif math.prod(shape) > MAX_LAUNCH_SIZE:
        problem = f"is too large: a launch has at most {MAX_LAUNCH_SIZE} indices"
    else:
        return shape
    raise also(LaunchError, ValueError)(f"kernel '{kernel.key}': dim={dim} {problem}")

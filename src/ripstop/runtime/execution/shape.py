"""Checking a launch's `dim`."""

from __future__ import annotations

import math
import operator
from typing import Any

from ripstop.base.errors import LaunchError, also
from ripstop.base.limits import MAX_DIM, MAX_LAUNCH_SIZE, MAX_RANK
from ripstop.runtime.kernel import Kernel


def launch_shape(kernel: Kernel, dim: Any) -> tuple[int, ...]:
    """`dim` as a tuple of lengths that a launch can have."""
    if type(dim) is tuple and len(dim) == 2:  # The commonest case after one plain int.
        rows, columns = dim
        if type(rows) is type(columns) is int and 0 <= rows <= MAX_DIM >= columns >= 0:
            return dim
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

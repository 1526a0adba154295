"""Warp's names for things that Ripstop has anyway, and spellings that Warp has dropped."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from ripstop.base.errors import CompileError, Error, also
from ripstop.frontend.context import Context
from ripstop.frontend.functions import macro
from ripstop.lib.kernel_only import where
from ripstop.types.composites import matrix, vector
from ripstop.types.queries import is_array
from ripstop.types.scalars import uint64

__all__ = [
    "WarpCodegenAttributeError",
    "WarpCodegenError",
    "WarpCodegenIndexError",
    "WarpCodegenKeyError",
    "WarpCodegenTypeError",
    "WarpCodegenValueError",
    "WarpDeterminismError",
    "constant",
    "handle",
    "mat",
    "select",
    "vec",
]

WarpCodegenError = CompileError
WarpCodegenAttributeError = also(CompileError, AttributeError)
WarpCodegenIndexError = also(CompileError, IndexError)
WarpCodegenKeyError = also(CompileError, KeyError)
WarpCodegenTypeError = also(CompileError, TypeError)
WarpCodegenValueError = also(CompileError, ValueError)

handle = uint64
vec = vector
mat = matrix

T = TypeVar("T")


class WarpDeterminismError(Error):
    """For `except` clauses, which take no stand-in. Nothing raises it."""


def constant(x: T) -> T:
    """Its argument. A kernel can use any global number, vector or matrix without this."""
    if is_array(x) or (isinstance(x, np.ndarray) and x.ndim):
        raise TypeError("an array cannot be a constant; pass it to the kernel as an argument")
    return x


@macro
def select(cx: Context, cond: Any, value_if_false: Any, value_if_true: Any) -> Any:
    """`where`, with the value for a false condition first."""
    return where.expand(cx, cond, value_if_true, value_if_false)

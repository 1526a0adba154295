"""Matrices."""

from __future__ import annotations

from ripstop.lib.authoring import Mat, Vec, builtin, require
from ripstop.lib.kernel_only import vector
from ripstop.lib.vectors import dot

__all__ = ["mul"]


@builtin
def mul(a: Mat, b: Vec) -> Vec:
    """The product that `*` and `@` give for two vectors, matrices, quaternions or transforms."""
    require(len(a[0]) == len(b), "cannot multiply {} by {}", a, b)
    product = vector(length=len(a), dtype=a.dtype)
    for i in range(len(a)):
        product[i] = dot(a[i], b)
    return product

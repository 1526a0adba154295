"""Vectors."""

from __future__ import annotations

from ripstop.lib.authoring import Float, FloatVec, Quat, Scalar, Vec, Vec3, builtin
from ripstop.lib.scalars import sqrt

__all__ = ["cross", "dot", "length"]


@builtin
def dot(a: Vec | Quat, b: Vec | Quat) -> Scalar:
    """The dot product."""
    total = a[0] * b[0]
    for i in range(1, len(a)):
        total += a[i] * b[i]
    return total


@builtin
def length(a: FloatVec | Quat) -> Float:
    """The Euclidean length."""
    return sqrt(dot(a, a))


@builtin
def cross(a: Vec3, b: Vec3) -> Vec3:
    """The cross product."""
    return type(a)(a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])

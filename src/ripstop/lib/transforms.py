"""Rigid transforms, and the 4x4 matrices that act on column vectors in the same way."""

from __future__ import annotations

from typing import Any

from ripstop.lib.authoring import Constant, Float, Quat, Transform, builtin, helper, ref, require
from ripstop.lib.kernel_only import matrix, transformation, vector, where
from ripstop.lib.matrices import matrix_from_cols, transpose
from ripstop.lib.patterns import FLOAT_TYPES, FloatMat33, FloatMat44, FloatVec3
from ripstop.lib.quaternions import (
    quat_from_matrix,
    quat_identity,
    quat_inverse,
    quat_rotate,
    quat_to_matrix,
)
from ripstop.lib.vectors import cw_mul, length

__all__ = [
    "transform_compose", "transform_decompose", "transform_from_matrix", "transform_get_rotation",
    "transform_get_translation", "transform_identity", "transform_inverse", "transform_multiply",
    "transform_point", "transform_set_rotation", "transform_set_translation",
    "transform_to_matrix", "transform_vector",
]  # fmt: skip


@builtin
def transform_identity(dtype: Constant = None) -> Transform:
    """The transform that moves nothing, in float32 unless `dtype` says otherwise."""
    allowed = dtype in (None, *FLOAT_TYPES)
    require(allowed, "transform_identity() needs a float dtype, not {}", dtype)
    rotation = quat_identity(dtype)
    return transformation(rotation[:3], rotation)


@builtin
def transform_get_translation(xform: Transform) -> FloatVec3:
    """`xform.p`."""
    return xform.p


@builtin
def transform_get_rotation(xform: Transform) -> Quat:
    """`xform.q`."""
    return xform.q


@builtin
def transform_set_translation(xform: ref[Transform], p: FloatVec3) -> None:
    """`xform.p = p`."""
    xform.p = p


@builtin
def transform_set_rotation(xform: ref[Transform], q: Quat) -> None:
    """`xform.q = q`."""
    xform.q = q


@builtin
def transform_multiply(a: Transform, b: Transform) -> Transform:
    """`a * b`, which applies `b` and then `a`."""
    return type(a)(quat_rotate(a.q, b.p) + a.p, a.q * b.q)


@builtin
def transform_inverse(xform: Transform) -> Transform:
    """The transform that undoes one whose quaternion has length 1."""
    back = quat_inverse(xform.q)
    return type(xform)(-quat_rotate(back, xform.p), back)


@builtin
def transform_point(xform: Transform, point: FloatVec3) -> FloatVec3:
    """A point rotated and then moved, by a transform or by a 4x4 matrix `mat`.

    A matrix's last row is ignored, so there is no perspective division.
    """
    return xform.p + quat_rotate(xform.q, point)


@transform_point.overload
def _(mat: FloatMat44, point: FloatVec3) -> FloatVec3:
    return mat[:3, :3] @ point + mat[:3, 3]


@builtin
def transform_vector(xform: Transform, vec: FloatVec3) -> FloatVec3:
    """A direction rotated but not moved, by a transform or by a 4x4 matrix `mat`."""
    return quat_rotate(xform.q, vec)


@transform_vector.overload
def _(mat: FloatMat44, vec: FloatVec3) -> FloatVec3:
    return mat[:3, :3] @ vec


@helper
def _affine(linear: FloatMat33, translation: FloatVec3) -> FloatMat44:
    made = matrix(shape=(4, 4), dtype=linear.dtype)
    made[:3, :3], made[:3, 3], made[3, 3] = linear, translation, 1.0
    return made


@builtin
def transform_to_matrix(xform: Transform) -> FloatMat44:
    """The 4x4 matrix of a transform."""
    return _affine(quat_to_matrix(xform.q), xform.p)


@builtin
def transform_from_matrix(mat: FloatMat44) -> Transform:
    """The transform of a 4x4 matrix that only rotates and moves."""
    return transformation(mat[:3, 3], quat_from_matrix(mat))


@builtin
def transform_compose(position: FloatVec3, rotation: Quat, scale: FloatVec3) -> FloatMat44:
    """The 4x4 matrix that scales along each axis, then rotates, then moves."""
    linear = quat_to_matrix(rotation)
    for i in range(3):
        linear[i] = cw_mul(linear[i], scale)
    return _affine(linear, position)


@helper
def _or_one(x: Float) -> Float:
    return where(x == 0.0, 1.0, x)


@builtin
def transform_decompose(m: FloatMat44) -> Any:
    """The position, rotation and scale that `transform_compose` takes. Scales are positive."""
    x, y, z = transpose(m[:3, :3])
    scale = vector(length(x), length(y), length(z))
    x, y, z = x / _or_one(scale.x), y / _or_one(scale.y), z / _or_one(scale.z)
    rotation = quat_from_matrix(matrix_from_cols(x, y, z))
    return m[:3, 3], rotation, scale

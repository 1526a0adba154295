"""Spatial vectors: twists (angular, linear velocity) and wrenches (torque, force)."""

from __future__ import annotations

from ripstop.lib.authoring import Float, Mat, Transform, builtin
from ripstop.lib.kernel_only import matrix
from ripstop.lib.patterns import FloatMat33, FloatVec3, SpatialVec
from ripstop.lib.quaternions import quat_rotate
from ripstop.lib.vectors import cross, dot

__all__ = [
    "spatial_adjoint", "spatial_bottom", "spatial_cross", "spatial_cross_dual", "spatial_dot",
    "spatial_top", "transform_twist", "transform_wrench", "velocity_at_point",
]  # fmt: skip


@builtin
def spatial_top(svec: SpatialVec) -> FloatVec3:
    """The first three components: an angular velocity or a torque."""
    return svec[:3]


@builtin
def spatial_bottom(svec: SpatialVec) -> FloatVec3:
    """The last three components: a linear velocity or a force."""
    return svec[3:]


@builtin
def spatial_dot(a: SpatialVec, b: SpatialVec) -> Float:
    """The dot product. That of a twist and a wrench is power."""
    return dot(a, b)


@builtin
def spatial_cross(a: SpatialVec, b: SpatialVec) -> SpatialVec:
    """The rate at which the twist `b` changes when it is carried along by the twist `a`."""
    return type(a)(cross(a[:3], b[:3]), cross(a[3:], b[:3]) + cross(a[:3], b[3:]))


@builtin
def spatial_cross_dual(a: SpatialVec, b: SpatialVec) -> SpatialVec:
    """The rate at which the wrench `b` changes when it is carried along by the twist `a`."""
    return type(a)(cross(a[:3], b[:3]) + cross(a[3:], b[3:]), cross(a[:3], b[3:]))


@builtin
def spatial_adjoint(r: FloatMat33, s: FloatMat33) -> Mat:
    """The 6x6 matrix of the blocks [[r, 0], [s, r]]."""
    made = matrix(shape=(6, 6), dtype=r.dtype)
    made[:3, :3], made[3:, :3], made[3:, 3:] = r, s, r
    return made


@builtin
def transform_twist(t: Transform, x: SpatialVec) -> SpatialVec:
    """A twist in the frame that `t` maps into."""
    angular = quat_rotate(t.q, x[:3])
    return type(x)(angular, quat_rotate(t.q, x[3:]) + cross(t.p, angular))


@builtin
def transform_wrench(t: Transform, x: SpatialVec) -> SpatialVec:
    """A wrench in the frame that `t` maps into."""
    force = quat_rotate(t.q, x[3:])
    return type(x)(quat_rotate(t.q, x[:3]) + cross(t.p, force), force)


@builtin
def velocity_at_point(qd: SpatialVec, r: FloatVec3) -> FloatVec3:
    """The velocity of the point `r` of a body whose twist about the origin is `qd`."""
    return qd[3:] + cross(qd[:3], r)

"""Spatial vectors: twists (angular, linear velocity) and wrenches (torque, force)."""

from __future__ import annotations

from ripstop.lib.authoring import Float, Mat, Transform, builtin
from ripstop.lib.kernel_only import matrix
from ripstop.lib.patterns import (
    FloatArray,
    FloatMat33,
    FloatVec3,
    IntArray,
    SpatialMatArray,
    SpatialVec,
    SpatialVecArray,
)
from ripstop.lib.quaternions import quat_rotate
from ripstop.lib.vectors import cross, dot

__all__ = [
    "spatial_adjoint", "spatial_bottom", "spatial_cross", "spatial_cross_dual", "spatial_dot",
    "spatial_jacobian", "spatial_mass", "spatial_top", "transform_twist", "transform_wrench",
    "velocity_at_point",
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


@builtin
def spatial_jacobian(
    S: SpatialVecArray,
    joint_parents: IntArray,
    joint_qd_start: IntArray,
    joint_start: int,
    joint_count: int,
    J_start: int,
    J_out: FloatArray,
) -> None:
    """Store an articulation's Jacobian, row by row, from J_out[J_start] on.

    It has six rows for each joint and a column for each degree of freedom, whose motion is in
    `S`. Only the columns of a joint and its ancestors are written. A root's parent is -1.
    """
    first = joint_qd_start[joint_start]
    columns = joint_qd_start[joint_start + joint_count] - first
    for i in range(joint_count):
        joint = joint_start + i
        while joint != -1:
            for dof in range(joint_qd_start[joint], joint_qd_start[joint + 1]):
                for k in range(6):
                    J_out[J_start + (6 * i + k) * columns + dof - first] = S[dof][k]
            joint = joint_parents[joint]


@builtin
def spatial_mass(
    I_s: SpatialMatArray, joint_start: int, joint_count: int, M_start: int, M: FloatArray
) -> None:
    """Store the joints' 6x6 inertias on the diagonal of a row-major matrix that starts at M_start.

    The rest of the matrix, which has six rows and columns for each joint, is left as it was.
    """
    columns = 6 * joint_count
    for joint in range(joint_count):
        for i in range(6):
            start = M_start + (6 * joint + i) * columns + 6 * joint
            for j in range(6):
                M[start + j] = I_s[joint_start + joint][i, j]

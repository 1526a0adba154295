"""Euler angles. Each rotation is about a fixed axis, and the axes are 0, 1 and 2 for x, y and z."""

from __future__ import annotations

from ripstop.lib.authoring import Float, Quat, builtin, fault_unless, helper
from ripstop.lib.constants import half_pi, pi
from ripstop.lib.kernel_only import quaternion, vector
from ripstop.lib.patterns import FloatVec3
from ripstop.lib.scalars import abs, acos, asin, atan2, cos, sin

__all__ = ["quat_from_euler", "quat_rpy", "quat_to_euler", "quat_to_rpy"]


@builtin
def quat_rpy(roll: Float, pitch: Float, yaw: Float) -> Quat:
    """The rotation by `roll` about x, then `pitch` about y, then `yaw` about z, in radians."""
    cr, cp, cy = cos(roll * 0.5), cos(pitch * 0.5), cos(yaw * 0.5)
    sr, sp, sy = sin(roll * 0.5), sin(pitch * 0.5), sin(yaw * 0.5)
    return quaternion(
        cy * sr * cp - sy * cr * sp,
        cy * cr * sp + sy * sr * cp,
        sy * cr * cp - cy * sr * sp,
        cy * cr * cp + sy * sr * sp,
    )


@builtin
def quat_to_rpy(q: Quat) -> FloatVec3:
    """The roll, pitch and yaw of a unit quaternion. Near a pitch of pi/2, use `quat_to_euler`."""
    x, y, z, w = q
    roll = atan2(2.0 * (w * x + y * z), 1.0 - 2.0 * (x * x + y * y))
    yaw = atan2(2.0 * (w * z + x * y), 1.0 - 2.0 * (y * y + z * z))
    return vector(roll, asin(2.0 * (w * y - z * x)), yaw)


@helper
def _check_axes(i: int, j: int, k: int) -> None:
    for axis in (i, j, k):
        fault_unless(0 <= axis <= 2, "ValueError", "an Euler axis must be 0, 1 or 2, not {0}", axis)
    repeats = "two Euler axes in a row must differ, but both are {0}"
    fault_unless(i != j and j != k, "ValueError", repeats, j)


@helper
def _about(axis: int, angle: Float) -> Quat:
    turn = quaternion(0.0, 0.0, 0.0, cos(angle * 0.5))
    turn[axis] = sin(angle * 0.5)
    return turn


@builtin
def quat_from_euler(e: FloatVec3, i: int, j: int, k: int) -> Quat:
    """The rotation by e[i] about axis i, then e[j] about axis j, then e[k] about axis k."""
    _check_axes(i, j, k)
    return _about(k, e[k]) * (_about(j, e[j]) * _about(i, e[i]))


@builtin
def quat_to_euler(q: Quat, i: int, j: int, k: int) -> FloatVec3:
    """The angles about the axes i, j and k, in that order, that make up a rotation.

    Each is stored at the index of its axis. If k is i, the last goes in the place that is left.
    """
    # The method of Bernardes and Viollet (2022).
    _check_axes(i, j, k)
    other = 3 - i - j
    parity = q.dtype((i - j) * (j - other) * (other - i) / 2)
    a, b, c, d = q.w, q[i], q[j], q[other] * parity
    if i != k:
        a, b, c, d = a - c, b + d, c + a, d - b
    second = acos(2.0 * (a * a + b * b) / (a * a + b * b + c * c + d * d) - 1.0)
    half_sum, half_difference = atan2(b, a), atan2(d, c)
    first, third = half_sum - half_difference, half_sum + half_difference
    if abs(second) < 1e-6:
        first, third = q.dtype(0.0), 2.0 * half_sum
    elif abs(second - pi) < 1e-6:
        first, third = q.dtype(0.0), 2.0 * half_difference
    if i != k:
        second, third = second - half_pi, third * parity
    angles = vector(first, length=3)
    angles[j], angles[other] = second, third
    return angles

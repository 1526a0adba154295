"""Determinants and inverses of matrices up to 4 by 4, by cofactors."""

from __future__ import annotations

from typing import Any

from ripstop.lib.authoring import Float, FloatMat, builtin, helper
from ripstop.lib.kernel_only import matrix
from ripstop.lib.matrices import matrix_from_cols
from ripstop.lib.patterns import FloatMat22, FloatMat33, FloatMat44
from ripstop.lib.vectors import cross, dot
from ripstop.types.scalars import float64

__all__ = ["determinant", "inverse", "inverse_approx"]


@builtin
def determinant(a: FloatMat22) -> Float:
    """The determinant of a 2x2, 3x3 or 4x4 matrix."""
    return a[0, 0] * a[1, 1] - a[1, 0] * a[0, 1]


@determinant.overload
def _(a: FloatMat33) -> Float:
    return dot(a[0], cross(a[1], a[2]))


@determinant.overload
def _(a: FloatMat44) -> Float:
    return a.dtype(_adjugate(matrix(a, dtype=float64))[1])


@builtin
def inverse(a: FloatMat22) -> FloatMat:
    """The inverse of a 2x2, 3x3 or 4x4 matrix. A determinant of zero gives the zero matrix."""
    det = determinant(a)
    adjugate = type(a)(a[1, 1], -a[0, 1], -a[1, 0], a[0, 0])
    return adjugate * (1.0 / det) if det != 0.0 else type(a)()


@inverse.overload
def _(a: FloatMat33) -> FloatMat:
    det = determinant(a)
    adjugate = matrix_from_cols(cross(a[1], a[2]), cross(a[2], a[0]), cross(a[0], a[1]))
    return adjugate * (1.0 / det) if det != 0.0 else type(a)()


@inverse.overload
def _(a: FloatMat44) -> FloatMat:
    adjugate, det = _adjugate(matrix(a, dtype=float64))
    return type(a)(adjugate * (1.0 / det)) if det != 0.0 else type(a)()


@builtin
def inverse_approx(a: FloatMat22 | FloatMat33 | FloatMat44) -> FloatMat:
    """`inverse`, for code that would accept less accuracy. It gives the same result."""
    return inverse(a)


@helper
def _minors(a: Any, b: Any) -> Any:
    """The 2x2 determinants of two rows, for the columns 01, 02, 03, 12, 13 and 23."""
    return (
        a[0] * b[1] - a[1] * b[0],
        a[0] * b[2] - a[2] * b[0],
        a[0] * b[3] - a[3] * b[0],
        a[1] * b[2] - a[2] * b[1],
        a[1] * b[3] - a[3] * b[1],
        a[2] * b[3] - a[3] * b[2],
    )


@helper
def _cofactors(row: Any, minors: Any) -> Any:
    """The vector at right angles to three rows, two of which are given by their minors."""
    m01, m02, m03, m12, m13, m23 = minors
    return type(row)(
        row[1] * m23 - row[2] * m13 + row[3] * m12,
        row[2] * m03 - row[0] * m23 - row[3] * m02,
        row[0] * m13 - row[1] * m03 + row[3] * m01,
        row[1] * m02 - row[0] * m12 - row[2] * m01,
    )


@helper
def _adjugate(a: FloatMat44) -> Any:
    """The adjugate and the determinant."""
    top, bottom = _minors(a[0], a[1]), _minors(a[2], a[3])
    first = _cofactors(a[1], bottom)
    others = (-_cofactors(a[0], bottom), _cofactors(a[3], top), -_cofactors(a[2], top))
    return matrix_from_cols(first, *others), dot(a[0], first)

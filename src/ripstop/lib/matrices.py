"""Matrices: building them, taking them apart and multiplying them."""

from __future__ import annotations

from typing import Any

from ripstop.frontend.context import Context
from ripstop.frontend.functions import macro
from ripstop.frontend.operands import Data, describe
from ripstop.lib.authoring import (
    Constant,
    Mat,
    OtherMat,
    OtherVec,
    Scalar,
    Vec,
    Vec3,
    builtin,
    each,
    helper,
    require,
)
from ripstop.lib.kernel_only import matrix, vector
from ripstop.lib.patterns import NUMBER_TYPES
from ripstop.lib.vectors import dot
from ripstop.types.model import Composite, composite
from ripstop.types.scalars import float32, float64

__all__ = [
    "ddot", "diag", "get_diag", "identity", "matrix_from_cols", "matrix_from_rows", "outer",
    "skew", "trace", "transpose",
]  # fmt: skip


@builtin
def identity(n: Constant, dtype: Constant = float32) -> Mat:
    """The n by n identity matrix."""
    require(dtype in NUMBER_TYPES, "identity() needs a scalar dtype, not {}", dtype)
    return diag(vector(1, length=n, dtype=dtype))


@builtin
def diag(vec: Vec) -> Mat:
    """The square matrix with this diagonal, and zeros elsewhere."""
    made = matrix(shape=(len(vec), len(vec)), dtype=vec.dtype)
    for i in range(len(vec)):
        made[i, i] = vec[i]
    return made


@builtin
def get_diag(mat: Mat) -> Vec:
    """The diagonal of a square matrix."""
    require(len(mat) == len(mat[0]), "get_diag() needs a square matrix, not {}", mat)
    diagonal = vector(length=len(mat), dtype=mat.dtype)
    for i in range(len(mat)):
        diagonal[i] = mat[i, i]
    return diagonal


@builtin
def trace(a: Mat) -> Scalar:
    """The sum of a square matrix's diagonal."""
    require(len(a) == len(a[0]), "trace() needs a square matrix, not {}", a)
    total = a[0, 0]
    for i in range(1, len(a)):
        total += a[i, i]
    return total


@builtin
def transpose(a: Mat) -> Mat:
    """The matrix whose rows are the columns of `a`."""
    made = matrix(shape=(len(a[0]), len(a)), dtype=a.dtype)
    for i in range(len(a)):
        for j in range(len(made)):
            made[j, i] = a[i, j]
    return made


@builtin
def outer(a: Vec, b: OtherVec) -> Mat:
    """The matrix whose entry (i, j) is a[i] * b[j]."""
    made = matrix(shape=(len(a), len(b)), dtype=a.dtype)
    for i in range(len(a)):
        made[i] = a[i] * b
    return made


@builtin
def skew(vec: Vec3) -> Mat:
    """The matrix `m` for which `m @ v` is `cross(vec, v)`."""
    x, y, z = vec
    return matrix(0, -z, y, z, 0, -x, -y, x, 0, shape=(3, 3))


@builtin
def ddot(a: Mat, b: Mat) -> Scalar:
    """The sum of the products of matching entries."""
    total = a.dtype(0)
    for i in range(len(a)):
        for j in range(len(a[0])):
            total = _multiply_add(a[i, j], b[i, j], total, a.dtype)
    return total


@helper
def _multiply_add(a: Scalar | Vec, b: Scalar | Vec, c: Scalar | Vec, dtype: Constant) -> Any:
    """`a * b + c` by element. In float32 and float64 it rounds once, as Warp's matrices do."""
    if dtype is float32 or dtype is float64:
        return each("fma", a, b, c)
    return each("mul", a, b) + c


def _stack(cx: Context, name: str, args: tuple[Any, ...], by_column: bool) -> Data:
    kind = getattr(args[0], "type", None) if args else None
    if not (isinstance(kind, Composite) and kind.kind == "vector") or any(
        getattr(arg, "type", None) is not kind for arg in args
    ):
        given = ", ".join(map(describe, args))
        raise cx.error(f"{name}() needs vectors of one type, not ({given})", TypeError)
    lines: list[Any] = [cx.elements(arg) for arg in args]
    rows = list(zip(*lines, strict=True)) if by_column else lines
    made = composite("matrix", (len(rows), len(rows[0])), kind.dtype)
    return cx.assemble(made, [entry for row in rows for entry in row])


@macro
def matrix_from_rows(cx: Context, *args: Any) -> Any:
    """The matrix with these vectors as its rows."""
    return _stack(cx, "matrix_from_rows", args, by_column=False)


@macro
def matrix_from_cols(cx: Context, *args: Any) -> Any:
    """The matrix with these vectors as its columns."""
    return _stack(cx, "matrix_from_cols", args, by_column=True)


_MISMATCH = "cannot multiply {} by {}: the first has {} columns, but the second has {} rows"


@helper
def matrix_times_vector(a: Mat, b: Vec) -> Vec:
    """`a @ b`, with `b` as a column."""
    require(len(a[0]) == len(b), _MISMATCH, a, b, len(a[0]), len(b))
    product = vector(length=len(a), dtype=a.dtype)
    for i in range(len(a)):
        product[i] = dot(a[i], b)
    return product


@helper
def vector_times_matrix(a: Vec, b: Mat) -> Vec:
    """`a @ b`, with `a` as a row."""
    require(len(a) == len(b), _MISMATCH, a, b, len(a), len(b))
    product = a[0] * b[0]
    for i in range(1, len(a)):
        product += a[i] * b[i]
    return product


@helper
def matrix_times_matrix(a: Mat, b: OtherMat) -> Mat:
    """`a @ b`."""
    require(len(a[0]) == len(b), _MISMATCH, a, b, len(a[0]), len(b))
    product = matrix(shape=(len(a), len(b[0])), dtype=a.dtype)
    for i in range(len(a)):
        product[i] = _row_of_product(a[i], b)
    return product


@helper
def _row_of_product(a: Vec, b: Mat) -> Vec:
    row = a[0] * b[0]
    for k in range(1, len(a)):
        row = _multiply_add(type(row)(a[k]), b[k], row, a.dtype)
    return row

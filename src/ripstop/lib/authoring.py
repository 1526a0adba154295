"""What library functions are written with: generic types, IR ops and compile-time requirements."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

from ripstop.frontend.context import Context
from ripstop.frontend.definition import Constant
from ripstop.frontend.functions import Macro, builtin, helper, variadic
from ripstop.frontend.operands import (
    Data,
    Operand,
    Static,
    as_type_operand,
    describe,
    known,
    single,
)
from ripstop.frontend.operators import elementwise, truth
from ripstop.ir.nodes import FALSE, Site
from ripstop.types.annotations import Float, Int, Scalar, ref
from ripstop.types.model import ANY_FLOAT, ANY_NUMBER, BOOL, Pattern, composite, with_scalar

__all__ = [
    "Constant", "Float", "FloatMat", "FloatVec", "Int", "Mat", "OtherMat", "OtherVec", "Quat",
    "Scalar", "Transform", "Vec", "Vec3", "bit_cast", "builtin", "each", "fault_unless", "helper",
    "ref", "require", "variadic",
]  # fmt: skip

_VECTOR = composite("vector", (0,), ANY_NUMBER)
_MATRIX = composite("matrix", (0, 0), ANY_NUMBER)

# Two parameters with one annotation must have one type. The `Other` forms lift that for the shape.
Vec: TypeAlias = Annotated[Any, _VECTOR]
OtherVec: TypeAlias = Annotated[Any, Pattern(_VECTOR.name, _VECTOR.accepts)]
Mat: TypeAlias = Annotated[Any, _MATRIX]
OtherMat: TypeAlias = Annotated[Any, Pattern(_MATRIX.name, _MATRIX.accepts)]
Vec3: TypeAlias = Annotated[Any, composite("vector", (3,), ANY_NUMBER)]
FloatVec: TypeAlias = Annotated[Any, composite("vector", (0,), ANY_FLOAT)]
FloatMat: TypeAlias = Annotated[Any, composite("matrix", (0, 0), ANY_FLOAT)]
Quat: TypeAlias = Annotated[Any, composite("quaternion", (4,), ANY_FLOAT)]
Transform: TypeAlias = Annotated[Any, composite("transform", (7,), ANY_FLOAT)]


def _private(expand: Any) -> Macro[...]:
    return Macro(expand, takes_places=False)


@_private
def each(cx: Context, op: Static, *operands: Operand) -> Data:
    """An op of the IR's table on scalars, or on each element of composites of one type."""
    first = cx.data(operands[0])
    given = [first, *(cx.coerce(operand, first.type) for operand in operands[1:])]
    compares = op.value in ("eq", "ne", "lt", "le", "gt", "ge")
    result = with_scalar(first.type, BOOL) if compares else first.type
    return elementwise(cx, result, lambda *values: cx.builder.value(op.value, *values), *given)


@_private
def bit_cast(cx: Context, value: Operand, dtype: Static) -> Data:
    """A scalar's bits as another type of the same size."""
    return single(cx.builder.value("bitcast", cx.data(value).value, attr=as_type_operand(dtype)))


@_private
def require(cx: Context, holds: Operand, message: Static, *shown: Operand) -> None:
    """Refuse to compile unless a constant condition holds. `{}` stands for each value or type."""
    if truth(cx, holds) is FALSE:
        words = (describe(value) if known(value) is None else known(value) for value in shown)
        raise cx.error(message.value.format(*words), TypeError)


@_private
def fault_unless(
    cx: Context, holds: Operand, error: Static, message: Static, *shown: Operand
) -> None:
    """A run-time check. `{0}` and `{1}` stand for up to two scalars; `error` names the class."""
    values = (cx.data(value).value for value in shown)
    cx.check(truth(cx, holds), Site(error.value, message.value), *values)

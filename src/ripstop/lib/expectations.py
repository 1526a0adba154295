"""Comparisons that fault, with both values, when they do not hold."""

from __future__ import annotations

import itertools
from typing import Any

from ripstop.frontend.context import Context
from ripstop.frontend.functions import macro
from ripstop.frontend.operands import Data, Literal, Operand, known
from ripstop.frontend.operators import all_of
from ripstop.ir.nodes import Site, Value
from ripstop.ir.sites import literal
from ripstop.types.model import FLOAT32, FLOAT64, Composite, Scalar, Struct, Type, scalar_of

__all__ = ["expect_eq", "expect_near", "expect_neq"]


@macro
def expect_eq(cx: Context, a: Any, b: Any) -> None:
    """Fault with an AssertionError unless two values are equal, in every component."""
    for at, x, y in _pairs(cx, "expect_eq", a, b):
        site = _site(f"expect_eq() failed{at}: got {_shown(0, x)}, expected {_shown(1, y)}")
        cx.check(cx.builder.value("eq", x, y), site, x, y)


@macro
def expect_neq(cx: Context, a: Any, b: Any) -> None:
    """Fault with an AssertionError unless two values differ, in at least one component."""
    pairs = _pairs(cx, "expect_neq", a, b)
    equal = all_of(cx, [cx.builder.value("eq", x, y) for _, x, y in pairs])
    at, x, y = pairs[0]
    how = f"the values are equal in every component, such as{at}" if at else "the values are equal"
    site = _site(f"expect_neq() failed: {how}: {_shown(0, x)} and {_shown(1, y)}")
    cx.check(cx.builder.value("not", equal), site, x, y)


@macro
def expect_near(cx: Context, a: Any, b: Any, tolerance: Any = None) -> None:
    """Fault with an AssertionError if any components differ by more than `tolerance`, or 1e-6.

    A NaN is near only to another NaN.
    """
    op = cx.builder.value
    tolerance = Literal(1e-6) if tolerance is None else tolerance
    typed = [value.type for value in (tolerance,) if isinstance(value, Data)]
    pairs = _pairs(cx, "expect_near", a, b, *typed, FLOAT32)
    within = "the tolerance" if known(tolerance) is None else f"{known(tolerance):g}"
    for at, x, y in pairs:
        if not (isinstance(x.type, Scalar) and x.type.is_float):
            raise cx.error(
                f"expect_near() takes floats, not {x.type}", TypeError, "Use expect_eq()."
            )
        limit = cx.coerce(tolerance, x.type, "`tolerance`").value
        close = op("or", op("le", op("abs", op("sub", x, y)), limit), op("eq", x, y))
        both_nan = op("and", op("ne", x, x), op("ne", y, y))
        found = f"got {_shown(0, x)}, expected {_shown(1, y)} to within {within}"
        cx.check(op("or", close, both_nan), _site(f"expect_near() failed{at}: {found}"), x, y)


def _site(message: str) -> Site:
    return Site("AssertionError", message)


def _shown(place: int, value: Value) -> str:
    """A message's placeholder, with the digits that tell two values of this type apart."""
    short = isinstance(value.type, Scalar) and value.type.is_float and value.type is not FLOAT64
    return f"{{{place}:.9g}}" if short else f"{{{place}}}"


def _pairs(
    cx: Context, name: str, a: Operand, b: Operand, *for_literals: Type
) -> list[tuple[str, Value, Value]]:
    """The matching scalars of two values of one type, each after the words that locate it."""
    kinds = [cx.data(value).type for value in (a, b) if not isinstance(value, Literal)]
    kinds += for_literals
    kinds += [FLOAT32 for value in (a, b) if isinstance(known(value), float)]
    kind = kinds[0] if kinds else cx.data(a).type
    first = _scalars(cx, name, cx.coerce(a, kind, f"the first value of {name}()"), "")
    second = _scalars(cx, name, cx.coerce(b, kind, f"the second value of {name}()"), "")
    if not first:
        raise cx.error(f"{name}() has nothing to compare in {kind}", TypeError)
    return [
        (path and f" at {literal(path)}", x, y)
        for (path, x), (_, y) in zip(first, second, strict=True)
    ]


def _scalars(cx: Context, name: str, data: Data, path: str) -> list[tuple[str, Value]]:
    kind = data.type
    if isinstance(kind, Scalar):
        return [(path, data.value)]
    if isinstance(kind, Composite) and isinstance(kind.dtype, Scalar):
        indices = itertools.product(*map(range, kind.shape))
        return [(f"{path}{[*at]}", x) for at, x in zip(indices, cx.elements(data), strict=True)]
    if not isinstance(kind, Struct) or scalar_of(kind) is not kind:
        raise cx.error(f"{name}() cannot compare {kind}", TypeError, "Compare its elements.")
    found = []
    for field, held, _, first in kind.fields.values():
        member = Data(held, data.leaves[first : first + len(held.leaves)])
        found += _scalars(
            cx, name, member, path + (f"[{field}]" if field.isdigit() else f".{field}")
        )
    return found

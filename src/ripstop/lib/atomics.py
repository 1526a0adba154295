"""Atomic updates of array elements. Each takes the array, its indices and a value."""

from __future__ import annotations

from typing import Any

from ripstop.frontend import operators
from ripstop.frontend.context import Context
from ripstop.frontend.functions import macro
from ripstop.frontend.indexing import subscript
from ripstop.frontend.operands import Operand, describe
from ripstop.frontend.places import Memory, Temporary
from ripstop.frontend.statements import atomic
from ripstop.ir.ops import ATOMICS
from ripstop.types.model import Composite, Scalar, scalar_of

__all__ = [
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exch",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_sub",
    "atomic_xor",
]


def _update(
    cx: Context, name: str, arr: Operand, rest: tuple[Any, ...], named: dict[str, Any]
) -> Any:
    keywords = ("i", "j", "k", "l", "compare", "value")
    for keyword in set(named) - set(keywords):
        raise cx.error(f"atomic_{name}() has no argument '{keyword}'", TypeError)
    rest += tuple(named[keyword] for keyword in keywords if keyword in named)
    count = 2 if name == "cas" else 1
    if len(rest) <= count:
        raise cx.error(f"atomic_{name}() takes an array, its indices and a value", TypeError)
    label = getattr(cx.data(arr).leaves[0], "name", "") or "arr"
    element = subscript(cx, Temporary(arr), rest[:-count], label)
    if not isinstance(element, Memory):
        message = f"atomic_{name}() needs an array and an index for each axis, not {describe(arr)}"
        raise cx.error(f"{message} and {len(rest) - count}", TypeError)
    element.owner, kind = None, "add" if name == "sub" else name
    dtype = scalar_of(element.type)
    whole = isinstance(element.type, Composite) and name == "cas"
    if whole or not (isinstance(dtype, Scalar) and dtype.kind in ATOMICS[kind]):
        raise cx.error(f"atomic_{name}() does not work on {element.type}", TypeError)
    values = [cx.coerce(v, element.type, f"the value for '{label}'") for v in rest[-count:]]
    if name == "sub":
        values = [cx.data(operators.unary(cx, "-", values[0]))]
    return atomic(cx, kind, element, *values)


@macro
def atomic_add(cx: Context, arr: Any, *indices_and_value: Any, **named: Any) -> Any:
    """Add to an element, and give its old value."""
    return _update(cx, "add", arr, indices_and_value, named)


@macro
def atomic_sub(cx: Context, arr: Any, *indices_and_value: Any, **named: Any) -> Any:
    """Subtract from an element, and give its old value."""
    return _update(cx, "sub", arr, indices_and_value, named)


@macro
def atomic_min(cx: Context, arr: Any, *indices_and_value: Any, **named: Any) -> Any:
    """Lower an element to a value, if that is less, and give its old value."""
    return _update(cx, "min", arr, indices_and_value, named)


@macro
def atomic_max(cx: Context, arr: Any, *indices_and_value: Any, **named: Any) -> Any:
    """Raise an element to a value, if that is more, and give its old value."""
    return _update(cx, "max", arr, indices_and_value, named)


@macro
def atomic_and(cx: Context, arr: Any, *indices_and_value: Any, **named: Any) -> Any:
    """Bitwise-and an element with a value, and give its old value."""
    return _update(cx, "and", arr, indices_and_value, named)


@macro
def atomic_or(cx: Context, arr: Any, *indices_and_value: Any, **named: Any) -> Any:
    """Bitwise-or an element with a value, and give its old value."""
    return _update(cx, "or", arr, indices_and_value, named)


@macro
def atomic_xor(cx: Context, arr: Any, *indices_and_value: Any, **named: Any) -> Any:
    """Bitwise-xor an element with a value, and give its old value."""
    return _update(cx, "xor", arr, indices_and_value, named)


@macro
def atomic_exch(cx: Context, arr: Any, *indices_and_value: Any, **named: Any) -> Any:
    """Replace an element, and give its old value."""
    return _update(cx, "exch", arr, indices_and_value, named)


@macro
def atomic_cas(cx: Context, arr: Any, *indices_and_value: Any, **named: Any) -> Any:
    """Replace an element with `value` if its bits are those of `compare`, and give its old value."""
    return _update(cx, "cas", arr, indices_and_value, named)

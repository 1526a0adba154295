"""Atomic updates of array elements. Each takes the array, its indices and a value.

A vector or matrix is updated one component at a time, each atomically.
"""

from __future__ import annotations

from typing import Any

from ripstop.frontend import operators
from ripstop.frontend.context import Context
from ripstop.frontend.functions import macro
from ripstop.frontend.indexing import shape_of, subscript
from ripstop.frontend.operands import Operand, describe
from ripstop.frontend.places import Memory, Temporary
from ripstop.frontend.statements import atomic
from ripstop.ir.ops import ATOMICS
from ripstop.types.model import Scalar, scalar_of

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


def _bind(cx: Context, name: str, args: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
    """The indices and then the values, however many of them were given by keyword."""
    values = ["compare", "value"] if name == "cas" else ["value"]
    rank = len(args) + len(named) - len(values)
    params = [*"ijkl"[:rank], *values]
    if rank < 1 or set(named) != set(params[len(args) :]):
        given = [*map(describe, args), *(f"{key}={describe(arg)}" for key, arg in named.items())]
        form = ", ".join(["arr", "i[, j, k, l]", *values])
        message = f"atomic_{name}() takes ({form}), not (arr, {', '.join(given)})"
        raise cx.error(message, TypeError)
    return [*args, *(named[param] for param in params[len(args) :])]


def _update(
    cx: Context, name: str, arr: Operand, args: tuple[Any, ...], named: dict[str, Any]
) -> Any:
    rest = _bind(cx, name, args, named)
    count = 2 if name == "cas" else 1
    array, indices = cx.data(arr), rest[:-count]
    label = array.leaves[0].name or "arr"
    if shape_of(cx, array) is None:
        raise cx.error(f"atomic_{name}() works on an array, not on {array.type}", TypeError)
    if array.type.stored:
        if array.value not in cx.homes.values():
            message = f"atomic_{name}() would change only a copy of this {array.type}"
            raise cx.error(message, TypeError, "Use a variable of this function, or an array.")
        # A view tells the back end that this memory is beyond a GPU's atomic instructions.
        array = cx.view(array)
    element = subscript(cx, Temporary(array), indices, label)
    if not isinstance(element, Memory):
        message = f"atomic_{name}() needs an index for each axis of {array.type}"
        raise cx.error(f"{message}, but has {len(indices)}", TypeError)
    kind = "add" if name == "sub" else name
    dtype = scalar_of(element.type)
    if not (isinstance(dtype, Scalar) and dtype.kind in ATOMICS[kind]):
        takes = "numbers" if "f" in ATOMICS[kind] else "integers"
        raise cx.error(f"atomic_{name}() works on {takes}, not on {element.type}", TypeError)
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
    """Lower an element to a value, if that is less, and give its old value. A number beats NaN."""
    return _update(cx, "min", arr, indices_and_value, named)


@macro
def atomic_max(cx: Context, arr: Any, *indices_and_value: Any, **named: Any) -> Any:
    """Raise an element to a value, if that is more, and give its old value. A number beats NaN."""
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
    """Set an element to `value` if its bits are those of `compare`, and give its old value."""
    return _update(cx, "cas", arr, indices_and_value, named)

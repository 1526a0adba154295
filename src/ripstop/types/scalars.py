"""Scalar types as Python classes: `wp.float32`, `wp.int64` and the rest."""

from __future__ import annotations

import builtins
import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar, SupportsFloat, SupportsInt

import numpy as np

from ripstop.types import arithmetic, model
from ripstop.types.model import Scalar

__all__ = [
    "bfloat16",
    "bool",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

CLASSES: dict[model.Type, Any] = {}
"""The Python class of each scalar, composite and struct type that has one."""

PLAIN = frozenset((model.FLOAT32, model.INT32, model.BOOL))
"""The types whose values come back to Python as its own numbers."""


class ScalarValue:
    """A number that remembers its kernel type."""

    __slots__ = ()
    _rs_type: ClassVar[Scalar]
    _type_: ClassVar[Any]
    _length_ = 1

    def __init_subclass__(cls, kind: Scalar | None = None, ctype: Any = None) -> None:
        if kind is not None:
            cls._rs_type, cls._type_, cls.__module__ = kind, ctype, "ripstop"
            CLASSES[kind] = cls

    @property
    def value(self) -> Any:
        """The plain Python number."""
        number: Any = self
        if self._rs_type.is_float:
            return float.__float__(number)
        return self._rs_type.wrap(int.__int__(number))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value})"

    def __str__(self) -> str:
        return str(self.value)


def _operator(rule: Callable[..., Any], reflected: builtins.bool) -> Callable[..., Any]:
    """An operator that gives what it would in a kernel, where a plain number is a literal."""

    def apply(self: ScalarValue, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        kind = self._rs_type
        if getattr(other, "_rs_type", kind) is not kind:
            mixed = f"{kind} and {type(other).__name__}"
            raise TypeError(f"cannot do arithmetic on {mixed}. Cast one of them.")
        if not kind.is_float and isinstance(other, float):
            kind = model.FLOAT64
        a, b = kind.wrap(self.value), getattr(other, "value", other)
        b = kind.wrap(b) if kind.is_float else b
        result = kind.wrap(rule(kind, b, a) if reflected else rule(kind, a, b))
        return to_python(kind, result) if kind is self._rs_type else result

    return apply


def _floor_divide(kind: Scalar, a: float, b: float) -> float:
    if not kind.is_float:
        return a // b
    quotient = kind.wrap(arithmetic.divide(kind, a, b))
    return quotient // 1 if math.isfinite(quotient) else quotient


def _power(kind: Scalar, a: Any, b: Any) -> Any:
    if kind.is_float:
        with np.errstate(all="ignore"):
            return float(np.power(a, b))
    if b < 0:
        raise ValueError(f"cannot raise an integer to the power {b}. Cast it to a float.")
    return pow(a, b, 1 << kind.bits)


def _define(cls: type, rules: dict[str, Callable[..., Any]]) -> None:
    for name, rule in rules.items():
        setattr(cls, f"__{name}__", _operator(rule, reflected=False))
        setattr(cls, f"__r{name}__", _operator(rule, reflected=True))


def _as_python(name: str) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")
    return lambda _, a, b: function(a, b)


class FloatValue(ScalarValue, float):
    """The base of the float types. The value is rounded when a kernel or array receives it."""

    __slots__ = ()

    def __new__(cls, value: SupportsFloat = 0.0) -> Any:
        return float.__new__(cls, value)

    def __neg__(self) -> Any:
        return type(self)(-self.value)

    def __abs__(self) -> Any:
        return type(self)(abs(self.value))


class IntValue(ScalarValue, int):
    """The base of the integer types. Values wrap, as they do in kernels."""

    __slots__ = ()

    def __new__(cls, value: SupportsInt = 0) -> Any:
        number = value if cls._rs_type is model.BOOL else int(value)
        return int.__new__(cls, cls._rs_type.wrap(number))  # type: ignore[arg-type]

    def __neg__(self) -> Any:
        return type(self)(-self.value)

    def __abs__(self) -> Any:
        return type(self)(abs(self.value))

    def __invert__(self) -> Any:
        return type(self)(not self.value if self._rs_type is model.BOOL else ~self.value)


_NUMBER_RULES = {name: _as_python(name) for name in ("add", "sub", "mul")}
_NUMBER_RULES |= {"floordiv": _floor_divide, "pow": _power}
_NUMBER_RULES |= {"truediv": arithmetic.divide, "mod": arithmetic.remainder}
_define(FloatValue, _NUMBER_RULES)
_define(IntValue, _NUMBER_RULES | {name: _as_python(name) for name in ("and", "or", "xor")})
_define(IntValue, {"lshift": arithmetic.shift_left, "rshift": arithmetic.shift_right})


class bool(IntValue, kind=model.BOOL, ctype=ctypes.c_bool):
    """True or false, in one byte."""


class int8(IntValue, kind=model.INT8, ctype=ctypes.c_int8):
    """A signed 8-bit integer."""


class uint8(IntValue, kind=model.UINT8, ctype=ctypes.c_uint8):
    """An unsigned 8-bit integer."""


class int16(IntValue, kind=model.INT16, ctype=ctypes.c_int16):
    """A signed 16-bit integer."""


class uint16(IntValue, kind=model.UINT16, ctype=ctypes.c_uint16):
    """An unsigned 16-bit integer."""


class int32(IntValue, kind=model.INT32, ctype=ctypes.c_int32):
    """A signed 32-bit integer: what `int` means in a kernel."""


class uint32(IntValue, kind=model.UINT32, ctype=ctypes.c_uint32):
    """An unsigned 32-bit integer."""


class int64(IntValue, kind=model.INT64, ctype=ctypes.c_int64):
    """A signed 64-bit integer."""


class uint64(IntValue, kind=model.UINT64, ctype=ctypes.c_uint64):
    """An unsigned 64-bit integer."""


class float16(FloatValue, kind=model.FLOAT16, ctype=ctypes.c_uint16):
    """An IEEE half-precision float."""


class bfloat16(FloatValue, kind=model.BFLOAT16, ctype=ctypes.c_uint16):
    """A 16-bit float with the range of float32 and 8 bits of precision."""


class float32(FloatValue, kind=model.FLOAT32, ctype=ctypes.c_float):
    """An IEEE single-precision float: what `float` means in a kernel."""


class float64(FloatValue, kind=model.FLOAT64, ctype=ctypes.c_double):
    """An IEEE double-precision float."""


def to_python(kind: model.Type, number: float) -> Any:
    """A number as Python code sees it: plain for the default types, else in its own class."""
    return number if kind in PLAIN else CLASSES[kind](number)


def checked(kind: Scalar, value: Any) -> float:
    """`value` as a number of type `kind`. Raises rather than wrap it or drop its fraction."""
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        raise TypeError(f"expected {kind}, got {type(value).__name__}")
    if not kind.is_int:
        return kind.wrap(float(value))
    if not hasattr(value, "__index__") and not float(value).is_integer():
        raise TypeError(f"expected {kind}, got {value}, which is not a whole number")
    if not kind.lowest <= int(value) <= kind.highest:
        raise OverflowError(
            f"{value} does not fit {kind}, which holds {kind.lowest} to {kind.highest}"
        )
    return int(value)

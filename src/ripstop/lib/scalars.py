"""Scalar math."""

from __future__ import annotations

from ripstop.lib.authoring import Float, Scalar, Vec, builtin, each, variadic

__all__ = ["abs", "cos", "exp", "floor", "log", "max", "min", "sin", "sqrt"]


@builtin
def sqrt(x: Float) -> Float:
    """The square root."""
    return each("sqrt", x)


@builtin
def exp(x: Float) -> Float:
    """e to the power x."""
    return each("exp", x)


@builtin
def log(x: Float) -> Float:
    """The natural logarithm."""
    return each("log", x)


@builtin
def sin(x: Float) -> Float:
    """The sine of an angle in radians."""
    return each("sin", x)


@builtin
def cos(x: Float) -> Float:
    """The cosine of an angle in radians."""
    return each("cos", x)


@builtin
def floor(x: Float) -> Float:
    """The greatest whole number that is not above x."""
    return each("floor", x)


@builtin
def abs(x: Scalar | Vec) -> Scalar | Vec:
    """The absolute value, of each component for a vector."""
    return each("abs", x)


@variadic
def min(a: Scalar | Vec, b: Scalar | Vec) -> Scalar | Vec:
    """The lesser of two values, by component for vectors. A NaN gives the other value."""
    return each("min", a, b)


@variadic
def max(a: Scalar | Vec, b: Scalar | Vec) -> Scalar | Vec:
    """The greater of two values, by component for vectors. A NaN gives the other value."""
    return each("max", a, b)

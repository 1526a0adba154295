"""Calling builtins and `@func`s from plain Python.

A builtin runs its one definition through the interpreter. A user's `@func` runs as Python.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

from ripstop.base.errors import CompileError, also
from ripstop.frontend.calls import freeze, thaw
from ripstop.frontend.context import Context, Hints, Session
from ripstop.frontend.expressions import apply
from ripstop.frontend.functions import BUILTINS, PYTHON_CALLER, Function, Macro
from ripstop.frontend.lower import lower_function
from ripstop.frontend.operands import Static
from ripstop.frontend.overloads import Argument, Mismatch, by_value, choose
from ripstop.frontend.places import Memory
from ripstop.ir import nodes
from ripstop.ir.interpret import Fault, interpret
from ripstop.ir.sites import fault_error
from ripstop.types.annotations import type_of
from ripstop.types.composites import LIBRARY, CompositeValue
from ripstop.types.model import Array, Type, pointer_to
from ripstop.types.structs import pack, unpack

_programs: dict[Any, tuple[nodes.Function, Type | None]] = {}
_MAX_PROGRAMS = 4096


def _context(function: Function[Any] | Macro[Any]) -> Context:
    return Context(Session(f"{function.key}()", 16, {}, lower_function), None, None, Hints())


def _call(
    function: Function[Any] | Macro[Any], args: Sequence[Any], named: Mapping[str, Any]
) -> Any:
    if isinstance(function, Function) and not function.is_library:
        return _users(function, args, named)
    cx, values = _context(function), [*args, *named.values()]
    # Numbers stay literals, as in a kernel, so they are part of the key. Everything else is passed.
    kinds = [_passed_type(value) for value in values]
    forms = [kind or freeze(cx.from_python(v)) for kind, v in zip(kinds, values, strict=True)]
    key = (function, repr(forms), tuple(forms), tuple(named))
    if key not in _programs:
        if len(_programs) >= _MAX_PROGRAMS:
            _programs.clear()
        _programs[key] = _build(cx, function, forms, list(named))
    program, result = _programs[key]
    passed = [(kind, value) for kind, value in zip(kinds, values, strict=True) if kind]
    buffers = [ctypes.create_string_buffer(pack(kind, v, []), kind.size) for kind, v in passed]
    buffers += [ctypes.create_string_buffer(result.size)] if result else []
    try:
        interpret(program, [ctypes.addressof(buffer) for buffer in buffers])
    except Fault as fault:
        raise fault_error(f"{function.key}()", fault.site, fault.values, None) from None
    for (kind, value), buffer in zip(passed, buffers, strict=False):
        if isinstance(value, CompositeValue) and buffer.raw != bytes(value):  # an output argument
            value._items = unpack(kind, buffer.raw)._items
    return unpack(result, buffers[-1].raw) if result else None


def _passed_type(value: Any) -> Type | None:
    kind = type_of(value)
    if isinstance(kind, Array) and not value.device.is_cpu:
        raise TypeError(f"from plain Python, a builtin cannot read an array on {value.device}")
    if isinstance(value, list):
        raise TypeError("a builtin cannot take a list; make a vector or matrix of it")
    is_literal = isinstance(value, int | float) and not hasattr(value, "_rs_type")
    return None if is_literal else kind


def _build(
    cx: Context, function: Any, forms: list[Any], names: list[str]
) -> tuple[nodes.Function, Type | None]:
    """IR that takes the address of each passed argument, and then of the result."""
    arguments = []
    for form in forms:
        if isinstance(form, Type):
            cx.body.params += (nodes.Value(pointer_to(form)),)
            place = Memory(form, cx.body.params[-1])
            arguments.append(Argument(place.read(cx), place))
        else:
            arguments.append(by_value(thaw(cx, form)))
    split = len(forms) - len(names)
    operand = apply(
        cx, Static(function), arguments[:split], dict(zip(names, arguments[split:], strict=True))
    )
    result = None if isinstance(operand, Static) and operand.value is None else cx.data(operand)
    if result is not None:
        cx.body.params += (nodes.Value(pointer_to(result.type)),)
        Memory(result.type, cx.body.params[-1]).write(cx, result)
    cx.builder.append("return")
    cx.body.ops[:0] = cx.slots
    return nodes.Function(function.key, cx.body), result.type if result else None


def _users(function: Function[Any], args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    definition = function.definitions[0]
    if len(function.definitions) > 1:
        cx = _context(function)

        def stand_in(value: Any) -> Argument:
            kind = type_of(value)
            return by_value(cx.zero(kind) if isinstance(kind, Array) else cx.from_python(value))

        try:
            keywords = {name: stand_in(value) for name, value in named.items()}
            definition = choose(cx, function, list(map(stand_in, args)), keywords).definition
        except Mismatch as failure:
            raise also(CompileError, TypeError)(f"{failure.reason}. {failure.remedy}") from None
    if definition.snippet is not None:
        raise also(CompileError, TypeError)(
            f"'{function.key}' is C++, so only a kernel can call it"
        )
    return definition.python(*args, **named)


PYTHON_CALLER.append(_call)
LIBRARY["mul"] = lambda a, b: _call(BUILTINS["mul"], (a, b), {})  # type: ignore[arg-type]

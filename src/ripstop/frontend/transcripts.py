"""Small builtins as Python functions, which plain Python calls far sooner than it interprets IR.

A transcript follows the op table, as the interpreter does, but keeps a value's scalars in a list
where the interpreter has memory. Programs with loops, checks or arrays have no transcript.
"""

from __future__ import annotations

import array
from collections.abc import Callable, Sequence
from typing import Any

from ripstop.ir import nodes
from ripstop.ir.ops import OPS
from ripstop.types.composites import class_of
from ripstop.types.model import FLOAT32, FLOAT64, Composite, Scalar, Tuple, Type
from ripstop.types.scalars import checked, to_python

_INFIX = {"add": "+", "sub": "-", "mul": "*"}


class _Unsuited(Exception):
    """The program needs the interpreter."""


def transcribe(
    program: nodes.Function, passed: Sequence[Type], result: Type | None
) -> Callable[..., Any] | None:
    """A function of the Python values themselves, for IR that takes pointers to them."""
    if result is None or not all(map(_is_small, (*passed, *getattr(result, "items", [result])))):
        return None
    writer = _Writer()
    *params, output = program.body.params
    names = [writer.name(param) for param in params]
    for name, kind in zip(names, passed, strict=True):
        scalar = f"[{writer.bind(checked)}({writer.bind(kind)}, {name})]"
        writer.line(1, f"{name} = {scalar if isinstance(kind, Scalar) else f'{name}._items'}")
    writer.line(1, f"{writer.name(output)} = [None] * {len(result.leaves)}")
    writer.line(1, f"single = {writer.bind(array.array)}('f', (0.0,))")
    try:
        writer.region(program.body, 1, ())
    except _Unsuited:
        return None
    writer.line(1, f"return {writer.value_of(result, writer.name(output), 0)}")
    exec("\n".join([f"def transcript({', '.join(names)}):", *writer.lines]), writer.scope)
    transcript: Callable[..., Any] = writer.scope["transcript"]
    return transcript


def _is_small(kind: Type) -> bool:
    return isinstance(kind, Scalar) or (isinstance(kind, Composite) and not kind.stored)


class _Writer:
    """The lines of one transcript. Every object that they mention is a name in `scope`."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.scope: dict[str, Any] = {}
        self._names: dict[nodes.Value, str] = {}

    def line(self, depth: int, text: str) -> None:
        self.lines.append("    " * depth + text)

    def bind(self, thing: Any) -> str:
        name = f"c{len(self.scope)}"
        self.scope[name] = thing
        return name

    def name(self, value: nodes.Value) -> str:
        if isinstance(value, nodes.Const):
            return self.bind(value.value)
        return self._names.setdefault(value, f"v{len(self._names)}")

    def value_of(self, kind: Type, leaves: str, first: int) -> str:
        """The expression of the Python value whose scalars start at `leaves[first]`."""
        if isinstance(kind, Tuple):
            items = (self.value_of(f.type, leaves, f.first_leaf) for f in kind.fields.values())
            return f"({', '.join(items)},)"
        if isinstance(kind, Composite):
            return f"{self.bind(class_of(kind)._make)}({leaves}[{first}:{first + kind.length}])"
        return f"{self.bind(to_python)}({self.bind(kind)}, {leaves}[{first}])"

    def region(self, region: nodes.Region, depth: int, results: Sequence[nodes.Value]) -> None:
        """Write a region whose last op gives `results`. Any earlier way out is unsuited."""
        for op in region.ops[:-1]:
            self._op(op, depth)
        self._assign(depth, results, region.ops[-1].args)

    def _assign(self, depth: int, to: Sequence[nodes.Value], values: Sequence[nodes.Value]) -> None:
        for target, value in zip(to, values, strict=True):
            self.line(depth, f"{self.name(target)} = {self.name(value)}")

    def _op(self, op: nodes.Op, depth: int) -> None:
        args = [self.name(arg) for arg in op.args]
        if op.kind == "call" and op.attr.body.ops[-1].kind == "return":
            self._assign(depth, op.attr.body.params, op.args)
            self.region(op.attr.body, depth, op.results)
        elif op.kind == "if" and all(region.ops[-1].kind == "yield" for region in op.regions):
            for head, region in zip((f"if {args[0]}:", "else:"), op.regions, strict=True):
                self.line(depth, head)
                self.line(depth + 1, "pass")
                self.region(region, depth + 1, op.results)
        elif op.kind == "load":
            self.line(depth, f"{self.name(op.results[0])} = {args[0]}[{_leaf(op, op.attr[0])}]")
        elif op.kind == "store":
            self.line(depth, f"{args[0]}[{_leaf(op, op.attr)}] = {args[1]}")
        elif OPS[op.kind].evaluate is not None:
            self.line(depth, self._scalar(op, args))
        else:
            raise _Unsuited

    def _scalar(self, op: nodes.Op, args: list[str]) -> str:
        name, kind = self.name(op.results[0]), op.results[0].type
        if op.kind in _INFIX and kind in (FLOAT32, FLOAT64):
            exact = f" {_INFIX[op.kind]} ".join(args)
            rounded = f"single[0] = {exact}; {name} = single[0]"
            return rounded if kind is FLOAT32 else f"{name} = {exact}"
        return f"{name} = {self.bind(OPS[op.kind].evaluate)}({self.bind(kind)}, {', '.join(args)})"


def _leaf(op: nodes.Op, offset: int) -> int:
    """Which of its target's scalars a load or store reaches."""
    pointer: Any = op.args[0].type
    return [leaf.offset for leaf in pointer.target.leaves].index(offset)

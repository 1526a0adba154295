"""Checks that IR is well formed: typed, in SSA form, and with every jump going somewhere."""

from __future__ import annotations

from collections.abc import Iterable

from ripstop.ir.nodes import Const, Function, Label, Op, Region, Value
from ripstop.ir.ops import OPS, Effect
from ripstop.ir.printer import to_text
from ripstop.types.model import BOOL, INTS, Type

_REGIONS = {"if": 2, "for": 1, "loop": 1, "scope": 1}


class InvalidIR(AssertionError):
    """The compiler built something ill-formed. This is a bug in Ripstop, never in a kernel."""


def verify(function: Function) -> None:
    """Raise InvalidIR unless a function and all that it calls are well formed."""
    for each in function.reachable():
        _Verifier(each).region(each.body, None)


def _types(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple(value.type for value in values)


class _Verifier:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._defined: set[Value] = set()
        self._visible: set[Value] = set()
        self._open: dict[Label, Op] = {}

    def _require(self, holds: bool, op: Op | None, problem: str) -> None:
        if not holds:
            subject = f"`{op.kind}`" if op else "a region"
            raise InvalidIR(f"{subject} {problem}, in:\n{to_text(self._function)}")

    def _define(self, values: Iterable[Value], op: Op | None, scope: list[Value]) -> None:
        for value in values:
            fresh = value not in self._defined and not isinstance(value, Const)
            self._require(fresh, op, "defines a value twice")
            self._defined.add(value)
            self._visible.add(value)
            scope.append(value)

    def region(self, region: Region, owner: Op | None) -> None:
        scope: list[Value] = []
        self._define(region.params, owner, scope)
        self._require(bool(region.ops), owner, "has no terminator")
        for op in region.ops:
            self._require(op.kind in OPS, op, "is not in the op table")
            seen = all(isinstance(arg, Const) or arg in self._visible for arg in op.args)
            self._require(seen, op, "uses a value that is not in scope")
            self._require(len(op.regions) == _REGIONS.get(op.kind, 0), op, "has the wrong regions")
            jumps = OPS[op.kind].effect is Effect.JUMPS
            self._require(jumps == (op is region.ops[-1]), op, "misplaces the terminator")
            self._require(self._well_typed(op, owner), op, "is ill-typed")
            if op.regions:
                self._nested(op)
            self._define(op.results, op, scope)
        self._visible.difference_update(scope)

    def _nested(self, op: Op) -> None:
        if op.kind != "if":
            self._require(op.attr not in self._open, op, "reuses a label")
            self._open[op.attr] = op
        for region in op.regions:
            self.region(region, op)
        self._open.pop(op.attr, None)

    def _well_typed(self, op: Op, owner: Op | None) -> bool:
        args, results = _types(op.args), _types(op.results)
        typing = OPS[op.kind].typing
        if typing is not None:
            return typing(args, op.attr) == results
        params = [_types(region.params) for region in op.regions]
        match op.kind:
            case "if":
                return args == (BOOL,) and params == [(), ()]
            case "for":
                counter = args[0]
                counted = counter in INTS and args[:3] == (counter,) * 3
                return counted and args[3:] == results and params == [(counter, *results)]
            case "loop":
                return params == [args]
            case "scope":
                return not args and params == [()]
            case "yield":
                return owner is not None and owner.kind == "if" and args == _types(owner.results)
            case "return":
                return args == self._function.results
            case "unreachable":
                return not args
        self._require(op.attr in self._open, op, "goes to an op that does not enclose it")
        target = self._open[op.attr]
        if op.kind == "exit":
            return args == _types(target.results)
        carried = target.args[3:] if target.kind == "for" else target.args
        return target.kind != "scope" and args == _types(carried)

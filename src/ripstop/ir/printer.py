"""IR as text, for dumps and tests."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ripstop.ir.nodes import Const, Function, Label, Native, Region, Value


def to_text(function: Function) -> str:
    """A function and all that it calls."""
    return "\n".join(_Printer().function(each) for each in function.reachable())


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Value | Label, str] = {}
        self._lines: list[str] = []

    def function(self, function: Function) -> str:
        results = f" -> {', '.join(map(str, function.results))}" if function.results else ""
        self._lines.append(f"func {function.name}({self._declare(function.body.params)}){results}:")
        self._region(function.body, "  ")
        return "\n".join(self._lines) + "\n"

    def _name(self, item: Value | Label) -> str:
        if isinstance(item, Const):
            return f"{item.value}:{item.type}"
        stem = "@" if isinstance(item, Label) else f"%{item.name}." if item.name else "%"
        return self._names.setdefault(item, f"{stem}{len(self._names)}")

    def _declare(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self._name(value)}: {value.type}" for value in values)

    def _attr(self, attr: Any) -> str:
        if isinstance(attr, Label):
            return self._name(attr)
        return attr.name if isinstance(attr, Function | Native) else repr(attr)

    def _region(self, region: Region, indent: str) -> None:
        for op in region.ops:
            line = f"{self._declare(op.results)} = {op.kind}" if op.results else op.kind
            if op.args:
                line += " " + ", ".join(map(self._name, op.args))
            if op.attr is not None:
                line += f" {{{self._attr(op.attr)}}}"
            self._lines.append(indent + line)
            titles = ("then", "else") if op.kind == "if" else ("do",)
            for title, inner in zip(titles, op.regions, strict=False):
                params = f"({self._declare(inner.params)})" if inner.params else ""
                self._lines.append(f"{indent}{title}{params}:")
                self._region(inner, indent + "  ")

"""Guards: small programs over integer intervals that decide, at a launch, which checks must pass.

A guard is plain data, so the cache can hold it. Each node is `[kind, *operands]`, where operands
are the positions of earlier nodes, or numbers for the kinds that take none. A node's value is the
interval `(low, high)` of what some IR value can be, or None if no thread gets there. A condition
is an interval within (0, 1).
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ripstop.types import arithmetic
from ripstop.types.model import INT64

Interval = tuple[int, int]
_HUGE = (-(1 << 200), 1 << 200)


class Guard(NamedTuple):
    """Nodes, and the positions of those whose truth the compiler would like to assume."""

    nodes: list[list[Any]]
    goals: list[int]

    def prove(self, dim: Sequence[int], read: Callable[[int, int | None], int]) -> int:
        """A mask with a bit for each goal that holds throughout a launch.

        `read(leaf, None)` is a scalar argument, and `read(leaf, axis)` an array's length.
        """
        values: list[Interval | None] = []
        for kind, *operands in self.nodes:
            value: Interval | None
            if kind == "span":
                value = (operands[0], operands[1])
            elif kind == "argument":
                value = (read(*operands),) * 2
            elif kind == "tid":
                value = (0, dim[operands[0]] - 1 if operands[0] < len(dim) else 0)
            else:
                given = [interval for at in operands if (interval := values[at]) is not None]
                if kind == "union":
                    value = (min(v[0] for v in given), max(v[1] for v in given)) if given else None
                else:
                    value = RULES[kind](*given) if len(given) == len(operands) else None
            values.append(value if value is not None and value[0] <= value[1] else None)
        return sum(1 << bit for bit, at in enumerate(self.goals) if values[at] in (None, (1, 1)))


def _corners(function: Callable[[int, int], Any]) -> Callable[[Interval, Interval], Interval]:
    def rule(a: Interval, b: Interval) -> Interval:
        results = [function(x, y) for x in a for y in b]
        return min(results), max(results)

    return rule


def _quotient(function: Callable[[int, int], Any]) -> Callable[[Interval, Interval], Interval]:
    return lambda a, b: _HUGE if b[0] <= 0 <= b[1] else _corners(function)(a, b)


def _shift(function: Callable[[int, int], Any]) -> Callable[[Interval, Interval], Interval]:
    return lambda a, b: _corners(function)(a, b) if b[0] >= 0 and b[1] < 8 * 8 else _HUGE


def _remainder(a: Interval, b: Interval) -> Interval:
    most = max(abs(b[0]), abs(b[1]), 1) - 1
    return max(min(a[0], 0), -most), min(max(a[1], 0), most)


def _mask(a: Interval, b: Interval) -> Interval:
    tops = [high for low, high in (a, b) if low >= 0]
    return (0, min(tops)) if tops else _HUGE


def _other_than(a: Interval, b: Interval) -> Interval:
    return a if b[0] != b[1] else (a[0] + (a[0] == b[0]), a[1] - (a[1] == b[0]))


def _counter(start: Interval, stop: Interval, step: Interval) -> Interval:
    low = start[0] if step[0] >= 0 else min(start[0], stop[0] + 1)
    high = start[1] if step[1] <= 0 else max(start[1], stop[1] - 1)
    if step[0] > 0:
        high = stop[1] - 1
        if start[0] == start[1] and step[0] == step[1] and high >= low:
            high -= (high - low) % step[0]
    return (stop[0] + 1, high) if step[1] < 0 else (low, high)


RULES: dict[str, Callable[..., Interval]] = {
    "add": _corners(operator.add),
    "sub": _corners(operator.sub),
    "mul": _corners(operator.mul),
    "min": _corners(min),
    "max": _corners(max),
    "div": _quotient(lambda a, b: arithmetic.divide(INT64, a, b)),
    "floordiv": _quotient(operator.floordiv),
    "shl": _shift(operator.lshift),
    "shr": _shift(operator.rshift),
    "rem": _remainder,
    "and": _mask,
    "neg": lambda a: (-a[1], -a[0]),
    "abs": lambda a: (max(a[0], -a[1], 0), max(-a[0], a[1])),
    "counter": _counter,
    # A result that may have wrapped can be anything that its type holds.
    "fit": lambda a, span: a if span[0] <= a[0] and a[1] <= span[1] else span,
    # The first operand, given that it compares this way with the second.
    "given_lt": lambda a, b: (a[0], min(a[1], b[1] - 1)),
    "given_le": lambda a, b: (a[0], min(a[1], b[1])),
    "given_gt": lambda a, b: (max(a[0], b[0] + 1), a[1]),
    "given_ge": lambda a, b: (max(a[0], b[0]), a[1]),
    "given_eq": lambda a, b: (max(a[0], b[0]), min(a[1], b[1])),
    "given_ne": _other_than,
    # Conditions. Only certainty matters, so anything else is (0, 1).
    "lt": lambda a, b: (int(a[1] < b[0]), 1),
    "le": lambda a, b: (int(a[1] <= b[0]), 1),
    "gt": lambda a, b: (int(a[0] > b[1]), 1),
    "ge": lambda a, b: (int(a[0] >= b[1]), 1),
    "eq": lambda a, b: (int(a[0] == a[1] == b[0] == b[1]), 1),
    "ne": lambda a, b: (int(a[1] < b[0] or b[1] < a[0]), 1),
}

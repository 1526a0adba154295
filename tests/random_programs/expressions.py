"""Writes random well-typed expressions."""

import math
from typing import NamedTuple

from random_programs.kinds import BOOL, INT, INTS, Array, Grid, Scalar, Struct, Tuple, holds

RELATIONS = ("<", "<=", ">", ">=", "==", "!=")


class Function(NamedTuple):
    name: str
    params: list
    """Each parameter's type, and whether it is by reference."""
    result: object


class Expressions:
    """`risk` is the chance of leaving out what would keep one operation from faulting."""

    def __init__(self, random, risk):
        self.random, self.risk = random, risk
        self.deepest = 3
        self.boldness = risk
        """The chance of using a variable that may not have been assigned."""
        self.scalars, self.kinds, self.functions = [], [], []
        self.variables = {}
        self.unsure = set()
        """Variables that some paths have not assigned."""
        self.compared = []
        """Integer expressions that the enclosing conditions have compared with something."""

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def names(self, test):
        bold = self.chance(self.boldness)
        return [n for n, k in self.variables.items() if test(k) and (bold or n not in self.unsure)]

    def number(self, kind):
        """A bare literal that a type holds exactly."""
        if kind.is_float:
            return self.pick("0.0", "0.5", "1.0", "2.0", "-1.5", "3.25", "-7.0", "100.0")
        return str(self.random.randint(max(kind.limits[0], -3), 7))

    def literal(self, kind):
        if kind == BOOL:
            return self.pick("True", "False")
        text = self.number(kind)
        if kind.is_int and self.chance(0.25):
            low, high = kind.limits
            text = self.pick(low, high, high - 1, high // 2 + 1, self.random.randint(low, high))
        elif kind.is_float and self.chance(0.25):
            text = self.pick("-0.0", "0.1", "60000.0", "1e-7", "-255.5")
        return f"{kind.text}({text})"

    def position(self, depth=2):
        """An int32 of the kind that the launch's guard tries to bound."""
        depth = min(depth, self.deepest)
        if depth <= 0 or self.chance(0.25):
            arrays = self.names(lambda kind: isinstance(kind, Array))
            if arrays and self.chance(0.15):
                return self.extent(self.pick(*arrays))
            known = self.names(lambda kind: kind == INT)
            return self.pick(*known[-3:], *known, *self.compared) if known else self.literal(INT)
        a, b = self.position(depth - 1), self.position(depth - 1)
        small, positive = self.number(INT), self.random.randint(1, 5)
        match self.random.randrange(12):
            case 0 | 1 | 2:
                return f"({a} {self.pick(*'+-')} {self.pick(1, 1, 2, small, b)})"
            case 3:
                return f"({a} * {self.pick(small, 2, b, 1 << 30)})"
            case 4 | 5:
                divisor = b if self.chance(self.risk) else self.pick(positive, -positive)
                return f"({a} {self.pick('/', '//', '%', '%')} {divisor})"
            case 6:
                return f"({a} {self.pick('<<', '>>', '&', '&', '|', '^')} {self.pick(positive, b)})"
            case 7 | 8:
                return f"wp.{self.pick('min', 'max')}({a}, {self.pick(small, b)})"
            case 9:
                return self.pick(f"wp.abs({a})", f"(-{a})", f"int({self.comparison()})")
            case 10:
                kind = self.pick(*INTS).text
                step = self.pick("", f" - {kind}({b})", f" * {kind}({b})", f" >> {positive}")
                return f"int({kind}({a}){step})"
        test = self.comparison()
        return self.pick(f"({a} if {test} else {b})", f"wp.where({test}, {a}, {b})")

    def extent(self, name):
        return f"{name}.shape[{self.random.randrange(self.variables[name].ndim)}]"

    def comparison(self):
        left = self.position(self.pick(0, 0, 1))
        return f"{left} {self.pick(*RELATIONS)} {self.pick(self.number(INT), self.position(1))}"

    def index(self, length):
        """An index along an axis whose length is a number or an expression."""
        if isinstance(length, int) and self.chance(0.4):
            return str(self.random.randrange(-length, length))
        if self.chance(self.risk):
            text = self.position(self.pick(0, 1, 2))
            if self.compared and self.chance(0.7):
                text = self.pick(*self.compared) + self.pick("", "", "", " + 1", " - 1")
            return f"{self.pick(*INTS).text}({text})" if self.chance(0.1) else text
        text = f"{self.position(self.pick(0, 1))} % {length}"
        return f"{self.pick('wp.int64', 'wp.int16')}({text})" if self.chance(0.1) else text

    def descend(self, text, kind, wanted):
        """The part of `text` that has the wanted type."""
        if kind == wanted:
            return text
        if isinstance(kind, Struct | Tuple):
            at = self.pick(*(at for at, part in enumerate(kind.parts) if holds(part, wanted)))
            step = f".f{at}" if isinstance(kind, Struct) else f"[{at}]"
            return self.descend(text + step, kind.parts[at], wanted)
        if isinstance(kind, Array):
            lengths, inner = [f"{text}.shape[{axis}]" for axis in range(kind.ndim)], kind.element
        elif wanted == kind.scalar:
            lengths, inner = kind.shape, wanted
            if not kind.local and lengths in ((2,), (3,), (4,)) and self.chance(0.3):
                return f"{text}.{self.pick(*'xyzw'[: lengths[0]])}"
        else:
            lengths, inner = kind.shape[:1], kind.row
        joint = self.pick(", ", ", ", "][")
        return self.descend(f"{text}[{joint.join(map(self.index, lengths))}]", inner, wanted)

    def read(self, wanted):
        names = self.names(lambda kind: holds(kind, wanted))
        if not names:
            return None
        name = self.pick(*names, *names[-3:])
        return self.descend(name, self.variables[name], wanted)

    def call(self, function, depth, reference=None):
        """A call, or None if nothing in scope suits one of the parameters."""
        args = []
        for kind, by_ref in function.params:
            if by_ref:
                args.append(reference(kind))
            else:
                args.append(self.read(kind) if isinstance(kind, Array) else self.any(kind, depth))
        return None if None in args else f"{function.name}({', '.join(args)})"

    def any(self, kind, depth=2):
        """An expression of a type."""
        depth = min(depth, self.deepest)
        if (depth <= 0 or self.chance(0.2)) and self.chance(0.9) and (text := self.read(kind)):
            return text
        if isinstance(kind, Grid) and kind.local:
            return f"wp.zeros(shape={kind.shape}, dtype={kind.scalar.text})"
        if depth > 0 and self.chance(0.12):
            test, yes, no = (self.any(each, depth - 1) for each in (BOOL, kind, kind))
            eager = self.chance(0.3) and not isinstance(kind, Tuple)
            return f"wp.where({test}, {yes}, {no})" if eager else f"({yes} if {test} else {no})"
        pure = [f for f in self.functions if f.result == kind and not any(r for _, r in f.params)]
        if pure and depth > 0 and self.chance(0.4):
            return self.call(self.pick(*pure), depth - 1) or self.any(kind, depth - 1)
        if isinstance(kind, Scalar):
            if depth <= 0 and (kind != BOOL or self.chance(0.1)):
                return self.literal(kind)
            if depth <= 0:
                return f"({self.position(0)} {self.pick(*RELATIONS)} {self.number(INT)})"
            return self._boolean(depth - 1) if kind == BOOL else self._arithmetic(kind, depth - 1)
        if isinstance(kind, Grid):
            return self._grid(kind, depth - 1)
        parts = ", ".join(self.any(part, depth - 1) for part in kind.parts)
        return f"({parts})" if isinstance(kind, Tuple) else f"{kind.text}({self.pick(parts, '')})"

    def _boolean(self, depth):
        kind = self.pick(*(each for each in self.scalars if each != BOOL))
        match self.random.randrange(8):
            case 0 | 1:
                terms = (self.any(BOOL, depth) for _ in range(self.pick(2, 2, 3)))
                return f"({self.pick(' and ', ' or ').join(terms)})"
            case 2:
                return f"(not {self.any(self.pick(BOOL, kind), depth)})"
            case 3:
                a, b, c = (self.any(kind, depth) for _ in range(3))
                return f"({a} {self.pick(*RELATIONS)} {b} {self.pick(*RELATIONS)} {c})"
            case 4 | 5:
                return f"({self.comparison()})"
        return f"({self.any(kind, depth)} {self.pick(*RELATIONS)} {self.operand(kind, depth)})"

    def operand(self, kind, depth):
        return self.number(kind) if self.chance(0.25) else self.any(kind, depth)

    def operation(self, kind, depth):
        """An operator for a number, and its right side."""
        symbols = ["+", "+", "-", "*", "*", "/", "//", "%"]
        symbol = self.pick(*symbols, *(["&", "|", "^", "<<", ">>"] if kind.is_int else []))
        right = self.operand(kind, depth)
        if symbol in ("<<", ">>") and self.chance(0.7):
            right = f"({self.any(kind, depth)} & 7)"
        if kind.is_int and symbol in ("/", "//", "%"):
            right = self.any(kind, depth)
            right = right if self.chance(self.risk) else f"({right} | 1)"
        return symbol, right

    def _arithmetic(self, kind, depth):
        choice = self.random.randrange(10)
        if choice < 2:
            return f"{kind.text}({self.any(self.pick(*self.scalars), depth)})"
        a = self.any(kind, depth)
        if choice == 2:
            text = f"wp.{self.pick('min', 'max')}({a}, {self.any(kind, depth)})"
            return f"({text} + 0.0)" if kind.is_float else text  # Either zero may be chosen.
        if choice == 3:
            only = ["wp.floor", "wp.sqrt"] if kind.is_float else ["~"]
            return f"({self.pick('-', 'wp.abs', *only)}({a}))"
        return "({} {} {})".format(a, *self.operation(kind, depth))

    def _grid(self, kind, depth):
        choice, count = self.random.randrange(6) if depth >= 0 else 0, math.prod(kind.shape)
        if choice < 2:
            given = self.pick(1, count) if count <= 6 else self.pick(0, 1, 1)
            return f"{kind.text}({', '.join(self.any(kind.scalar, depth) for _ in range(given))})"
        a = self.any(kind, depth)
        if choice == 2:
            return self.pick(f"(-{a})", f"({a} * {self.any(kind.scalar, depth)})")
        return f"({a} {self.pick(*'+-')} {self.any(kind, depth)})"

"""Runs a random program as plain Python: an oracle that shares nothing with Ripstop.

Python itself gives the control flow, the scoping and the order of evaluation. The classes here give
numbers their widths, and a rewrite of the syntax tree copies values and passes references.
"""

import ast
import functools
import math
import operator
import traceback
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
from random_programs import kinds

_FORMATS = {  # significant bits, the exponent of the least bit, and that of infinity
    "float16": (11, -24, 16),
    "bfloat16": (8, -133, 128),
    "float32": (24, -149, 128),
    "float64": (53, -1074, 1024),
}
_LIMITS = {kind.name: kind.limits for kind in kinds.INTS}


def _rounded(name, x):
    if x == 0 or not math.isfinite(x):
        return float(x)
    bits, least, most = _FORMATS[name]
    if bits < 24 and not math.isfinite(x := _rounded("float32", x)):  # They go through float32.
        return x
    exponent = max((abs(x).bit_length() if isinstance(x, int) else math.frexp(x)[1]) - bits, least)
    exact = round(abs(Fraction(x)) / Fraction(2) ** exponent) * Fraction(2) ** exponent
    return math.copysign(math.inf if exact >= 2**most else float(exact), x)


class Number:
    def __init__(self, name, value=0):
        if isinstance(value, Number):
            value = value.value
        if name in _FORMATS:
            value = _rounded(name, value)
        else:
            low, high = _LIMITS[name]
            if isinstance(value, float):
                value = 0 if math.isnan(value) else int(min(max(value, low), high))
            value = (value - low) % (high - low + 1) + low
        self.name, self.value = name, value

    def like(self, value):
        assert getattr(value, "name", self.name) == self.name, "the program is ill-typed"
        return Number(self.name, value)

    def __bool__(self):
        return bool(self.value)

    def __index__(self):
        return self.value

    def __neg__(self):
        return self.like(0 - self.value)  # As in Warp, a scalar zero never becomes -0.0.

    def __invert__(self):
        return self.like(~self.value)


def _division(symbol, name, a, b):
    if name in _FORMATS:
        with np.errstate(all="ignore"):
            result = float(np.fmod(a, b) if symbol == "%" else np.divide(a, b))
        return float(np.floor(_rounded(name, result))) if symbol == "//" else result
    toward_zero = int(Fraction(a, b))
    if symbol != "%" and name in ("int32", "int64") and toward_zero > _LIMITS[name][1]:
        raise OverflowError
    return {"/": toward_zero, "//": a // b, "%": a - b * toward_zero}[symbol]


_ARITHMETIC = {
    **{
        name: lambda _, a, b, name=name: getattr(operator, f"__{name}__")(a, b)
        for name in ("add", "sub", "mul", "and", "or", "xor")
    },
    "truediv": functools.partial(_division, "/"),
    "floordiv": functools.partial(_division, "//"),
    "mod": functools.partial(_division, "%"),
    "lshift": lambda _, a, b: a << (b if 0 <= b < 64 else 64),
    "rshift": lambda _, a, b: a >> (b if 0 <= b < 64 else 64),
}
for _name, _rule in _ARITHMETIC.items():
    setattr(
        Number, f"__{_name}__", lambda a, b, f=_rule: a.like(f(a.name, a.value, a.like(b).value))
    )
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    _rule = getattr(operator, _name)
    setattr(Number, f"__{_name}__", lambda a, b, f=_rule: f(a.value, a.like(b).value))


def _checked(index, length):
    index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for .* which has length {length}$")
    return index % length


class Items:
    """A vector, a matrix as its rows, or a struct."""

    def __init__(self, items):
        self.items = list(items)

    def _find(self, key):
        if isinstance(key, str):
            return self, int(key[1:]) if key[0] == "f" else "xyzw".index(key)
        if isinstance(key, tuple):
            return self[key[0]]._find(key[1])
        return self, _checked(key, len(self.items))

    def __getitem__(self, key):
        holder, at = self._find(key)
        return holder.items[at]

    def __setitem__(self, key, value):
        holder, at = self._find(key)
        holder.items[at] = value

    def __add__(self, other):
        return Items(map(operator.add, self.items, other.items))

    def __sub__(self, other):
        return Items(map(operator.sub, self.items, other.items))

    def __mul__(self, factor):
        return Items(item * factor for item in self.items)

    def __neg__(self):
        return self * -1


def _copy(value):
    if isinstance(value, tuple):
        return tuple(map(_copy, value))
    return Items(map(_copy, value.items)) if isinstance(value, Items) else value


def _from_numpy(value):
    if isinstance(value, np.ndarray) or value.dtype.names:
        return Items(map(_from_numpy, value))
    return bool(value) if value.dtype == bool else Number(value.dtype.name, value.item())


def _to_numpy(value, cell):
    """`cell` is an array with one element along its first axis."""
    if not isinstance(value, Items):
        cell[0] = getattr(value, "value", value)
        return
    for at, item in enumerate(value.items):
        _to_numpy(item, cell[f"f{at}"] if cell.dtype.names else cell[:, at])


class Array:
    """A view of NumPy's data. `axes` has the indices into it that remain along each axis."""

    def __init__(self, data, axes, cells):
        self.data, self.axes, self.cells = data, axes, cells

    def _narrow(self, key):
        axes, free = list(self.axes), [at for at, a in enumerate(self.axes) if type(a) is range]
        for at, index in zip(free, key if isinstance(key, tuple) else (key,), strict=False):
            axes[at] = axes[at][index if type(index) is slice else _checked(index, len(axes[at]))]
        return tuple(axes)

    def __getitem__(self, key):
        if isinstance(key, str):
            return tuple(Number("int32", len(axis)) for axis in self.axes if type(axis) is range)
        axes = self._narrow(key)
        if range in map(type, axes):
            return Array(self.data, axes, self.cells)
        if axes not in self.cells:
            self.cells[axes] = _from_numpy(self.data[axes])
        return self.cells[axes]

    def __setitem__(self, key, value):
        self.cells[self._narrow(key)] = Number("int32", value) if type(value) is int else value

    def flush(self):
        for (*outer, last), value in self.cells.items():
            _to_numpy(value, self.data[(*outer, slice(last, last + 1))])


class Reference:
    def __init__(self, holder, key):
        self.holder, self.key = holder, key
        holder[key]  # It must exist now.


class Scope(dict):
    """One call's variables."""

    def __getitem__(self, name):
        if name not in self:
            raise UnboundLocalError(f"'{name}' is read")
        value = self.get(name)
        return value.holder[value.key] if isinstance(value, Reference) else value

    def __setitem__(self, name, value):
        if type(value) in (int, float):
            value = Number(f"{type(value).__name__}32", value)
        if isinstance(old := self.get(name), Reference):
            old.holder[old.key] = value
        else:
            super().__setitem__(name, value)


class _Rewrite(ast.NodeTransformer):
    """Keeps variables in a Scope, turns fields into keys, and copies each value that is read."""

    def __init__(self):
        self.locals, self.by_ref = set(), {}

    def visit_FunctionDef(self, node):
        params = node.args.args
        self.by_ref[node.name] = [isinstance(p.annotation, ast.Subscript) for p in params]
        stored = (n for n in ast.walk(node) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store)
        self.locals = {p.arg for p in params} | {n.id for n in stored}
        node.body = [*ast.parse("_ = Scope(locals())").body, *map(self.visit, node.body)]
        node.decorator_list, self.locals = [], set()
        for param in params:
            param.annotation = None
        return node

    def place(self, node):
        if isinstance(node, ast.Name) and node.id in self.locals:
            return ast.Subscript(ast.Name("_", ast.Load()), ast.Constant(node.id), node.ctx)
        if isinstance(node, ast.Subscript):
            return ast.Subscript(self.place(node.value), self.visit(node.slice), node.ctx)
        if isinstance(node, ast.Attribute) and not ast.unparse(node).startswith("wp."):
            return ast.Subscript(self.place(node.value), ast.Constant(node.attr), node.ctx)
        return node

    def visit_Name(self, node):
        place = ast.copy_location(self.place(node), node)
        if place is node or isinstance(node.ctx, ast.Store):
            return place
        return ast.Call(ast.Name("copy", ast.Load()), [place], [])

    visit_Attribute = visit_Subscript = visit_Name

    def visit_Call(self, node):
        for at, arg in enumerate(node.args):
            if self.by_ref.get(getattr(node.func, "id", ""), [False] * len(node.args))[at]:
                parts = [(place := self.place(arg)).value, place.slice]
                node.args[at] = ast.Call(ast.Name("Reference", ast.Load()), parts, [])
            else:
                node.args[at] = self.visit(arg)
        return node


def _grid(shape, scalar, *values):
    values = list(values or [0]) * (math.prod(shape) // max(len(values), 1))
    items = [scalar(value) for value in values]
    for length in reversed(shape):
        items = [Items(items[at : at + length]) for at in range(0, len(items), length)]
    return items[0]


def _struct(cls):
    return lambda *values: Items(values or (make() for make in cls.__annotations__.values()))


class _Range:
    def __init__(self, *bounds):
        self.name = next((b.name for b in bounds if isinstance(b, Number)), "int32")
        try:
            self.steps = range(*bounds)
        except ValueError:
            raise ValueError("step of range") from None

    def __iter__(self):
        return (Number(self.name, step) for step in self.steps)

    def __reversed__(self):
        return (Number(self.name, step) for step in reversed(self.steps))


def _exactly(function):
    def apply(x):
        with np.errstate(all="ignore"):
            return x.like(function(x.value) if x.name in _LIMITS else float(function(x.value)))

    return apply


def _namespace():
    wp = SimpleNamespace(
        **{k.name: functools.partial(Number, k.name) for k in kinds.INTS + kinds.FLOATS},
        bool=bool,
        struct=_struct,
        types=SimpleNamespace(
            vector=lambda length, scalar: functools.partial(_grid, (length,), scalar),
            matrix=lambda shape, scalar: functools.partial(_grid, shape, scalar),
        ),
        zeros=lambda shape, dtype: _grid(shape, dtype),
        where=lambda test, yes, no: yes if test else no,
        min=lambda a, b: a if a < b or b != b else a.like(b),
        max=lambda a, b: a if a > b or b != b else a.like(b),
        abs=_exactly(abs),
        floor=_exactly(np.floor),
        sqrt=_exactly(np.sqrt),
    )
    names = {"wp": wp, "int": wp.int32, "range": _Range, "copy": _copy}
    return names | {"Scope": Scope, "Reference": Reference}


def load(program):
    """A function that runs a launch on `memory`. It gives (thread, error, line) for a fault."""
    tree = ast.fix_missing_locations(_Rewrite().visit(ast.parse(program.source)))
    scope = _namespace()
    exec(compile(tree, "<plain>", "exec"), scope)

    def run(launch, memory):
        arrays = {
            name: Array(placed.view(memory), tuple(map(range, placed.shape)), {})
            for name, placed in launch.arrays().items()
        }
        args = [
            arrays[name] if name in arrays else getattr(scope["wp"], kind.name)(launch.args[name])
            for name, kind in program.params.items()
        ]
        for thread in np.ndindex(launch.dim):
            tid = tuple(Number("int32", index) for index in thread)
            scope["wp"].tid = lambda tid=tid: tid if len(tid) > 1 else tid[0]
            try:
                scope["main"](*args)
            except (IndexError, ArithmeticError, NameError, AssertionError, ValueError) as error:
                frames = traceback.extract_tb(error.__traceback__)
                return thread, error, [f.lineno for f in frames if f.filename == "<plain>"][-1]
        for array in arrays.values():
            array.flush()
        return None

    return run

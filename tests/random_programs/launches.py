"""Random launches of a program. Every array lies in one block of bytes, between canaries."""

import math
from typing import NamedTuple

import numpy as np
from random_programs.kinds import BOOL, INT, Array
from random_programs.programs import COLUMNS

_CANARY = 0xA5
_MARGIN = 256
_MOST_ELEMENTS = 40_000
_FLOAT_EDGES = [np.nan, np.inf, 0.0, 1e-40, 65520.0, 2.0**31, 2.0**32, 2.0**63, 2.0**64]
_FLOAT_EDGES += [1 + 2.0**-bits + 2.0**-40 for bits in (8, 11)]  # wrong if they are rounded twice


class Placed(NamedTuple):
    """Where an array is in a launch's memory."""

    kind: Array
    offset: int
    shape: tuple
    strides: tuple

    def view(self, memory):
        return np.ndarray(self.shape, self.kind.element.dtype, memory, self.offset, self.strides)


class Launch(NamedTuple):
    dim: tuple
    args: dict
    """A number or a Placed for each parameter."""
    memory: np.ndarray

    def arrays(self):
        return {name: arg for name, arg in self.args.items() if isinstance(arg, Placed)}

    def __str__(self):
        shown = {n: a[2:] if isinstance(a, Placed) else a for n, a in self.args.items()}
        return f"dim={self.dim}, with these numbers, or shapes and strides: {shown}"


def leaves(view):
    """The plain arrays that make up one that may hold structs."""
    if view.dtype.names is None:
        return [view]
    return [leaf for name in view.dtype.names for leaf in leaves(view[name])]


def is_written(name):
    return name.startswith(("out", "sums", "marks"))


def random_launch(random, program, large=False, dim=None):
    """A `large` one is long enough for vector loops, several threads and a variant of its own."""
    dim = dim or tuple(random.randint(1, (7, 3, 2)[program.rank - 1]) for _ in range(program.rank))
    if large:
        dim = [(17_001,), (131, 129), (9, 31, 67)][program.rank - 1]
    rows, columns = (*dim, 1, 1)[1:3]
    edges = [*INT.limits, 1 << 30, 65_536, -1]
    args = {"n": random.randint(-1, 6), "rows": rows, "columns": columns}
    args["m"] = random.choice(edges) if random.random() < 0.15 else random.randint(-3, 8)
    given = program.params["given"]
    args["given"] = random.random() < 0.5 if given == BOOL else random.randint(0, 9)
    roomy, end = random.choice([0, 0, 3, 12]), _MARGIN
    for name, kind in program.params.items():
        if isinstance(kind, Array):
            shape = _shape(random, name, kind.ndim, dim, roomy)
            args[name], end = _place(random, kind, shape, end)
    launch = Launch(dim, {n: args[n] for n in program.params}, np.full(end, _CANARY, np.uint8))
    numbers = np.random.default_rng(random.getrandbits(32))
    for name, placed in launch.arrays().items():
        for leaf in leaves(placed.view(launch.memory)):
            leaf[...] = 0 if is_written(name) else _contents(numbers, leaf)
    return launch


def _shape(random, name, ndim, dim, roomy):
    if name.startswith("out"):
        return math.prod(dim), COLUMNS
    if name.startswith("each"):
        return (math.prod(dim),)
    if name == "table":
        return (random.randint(1, 6),)
    shape = []
    for axis in range(ndim):
        near = max(dim[axis % len(dim)] + random.choice([-1, 0, 0, 0, 1, 2]), 1)
        length = random.choice([near, near, random.randint(1, 8)]) + roomy
        shape.append(length if length * math.prod(shape) < _MOST_ELEMENTS else 1)
    if random.random() < 0.02:
        shape[random.randrange(ndim)] = 0
    return tuple(shape)


def _place(random, kind, shape, start):
    """A dense array, or now and then one that is transposed, reversed or has gaps."""
    strides, size, offset = [0] * len(shape), kind.element.dtype.itemsize, start
    odd = random.random() < 0.2
    for axis in random.sample(range(len(shape)), len(shape)) if odd else range(len(shape))[::-1]:
        step = size * (random.choice([1, 2, -1]) if odd else 1)
        strides[axis], size = step, abs(step) * max(shape[axis], 1)
        offset += max(-step, 0) * max(shape[axis] - 1, 0)
    return Placed(kind, offset, shape, tuple(strides)), (start + size) // 64 * 64 + _MARGIN


def _contents(numbers, leaf):
    if leaf.dtype.kind == "b":
        return numbers.random(leaf.shape) < 0.5
    if leaf.dtype.kind in "iu":
        info = np.iinfo(leaf.dtype)
        usual = numbers.integers(max(info.min, -4), 9, leaf.shape, leaf.dtype)
        edges = numbers.choice(np.array([info.min, info.max], leaf.dtype), leaf.shape)
        spread = numbers.integers(info.min, info.max, leaf.shape, leaf.dtype)
    else:
        usual = numbers.normal(0, 5, leaf.shape)
        edges = numbers.choice(_FLOAT_EDGES, leaf.shape) * numbers.choice([-1, 1], leaf.shape)
        spread = usual * 2.0 ** numbers.integers(-30, 70, leaf.shape)
    rare = np.where(numbers.random(leaf.shape) < 0.5, edges, spread)
    with np.errstate(over="ignore"):
        return np.where(numbers.random(leaf.shape) < 0.25, rare, usual).astype(leaf.dtype)

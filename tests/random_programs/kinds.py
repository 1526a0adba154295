"""The types of random programs, described without any of Ripstop's own type machinery."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np


@dataclass(frozen=True)
class Scalar:
    name: str
    parts = ()

    @property
    def text(self):
        return f"wp.{self.name}"

    @property
    def dtype(self):
        return np.dtype(ml_dtypes.bfloat16 if self.name == "bfloat16" else self.name)

    @property
    def is_int(self):
        return "int" in self.name

    @property
    def is_float(self):
        return "float" in self.name

    @property
    def limits(self):
        info = np.iinfo(self.name)
        return int(info.min), int(info.max)


@dataclass(frozen=True)
class Grid:
    """A vector, a matrix, or with `local` an array that `wp.zeros` makes in a kernel."""

    shape: tuple
    scalar: Scalar
    local: bool = False

    @property
    def text(self):
        return f"{self.scalar.name}_{'x'.join(map(str, self.shape))}"

    @property
    def declaration(self):
        maker, size = ("vector", self.shape[0]) if len(self.shape) == 1 else ("matrix", self.shape)
        return f"{self.text} = wp.types.{maker}({size}, {self.scalar.text})"

    @property
    def row(self):
        return Grid(self.shape[1:], self.scalar) if self.shape[1:] else self.scalar

    @property
    def parts(self):
        return (self.scalar,) if self.local else (self.row,)

    @property
    def dtype(self):
        return np.dtype((self.scalar.dtype, self.shape))


@dataclass(frozen=True)
class Struct:
    text: str
    parts: tuple

    @property
    def declaration(self):
        fields = "".join(f"\n    f{at}: {part.text}" for at, part in enumerate(self.parts))
        return f"@wp.struct\nclass {self.text}:{fields}"

    @property
    def dtype(self):
        return np.dtype([(f"f{at}", part.dtype) for at, part in enumerate(self.parts)], align=True)


@dataclass(frozen=True)
class Tuple:
    parts: tuple


@dataclass(frozen=True)
class Array:
    element: object
    ndim: int

    @property
    def text(self):
        return f"wp.array(dtype={self.element.text}, ndim={self.ndim})"

    @property
    def parts(self):
        return (self.element,)


BOOL, INT, FLOAT = Scalar("bool"), Scalar("int32"), Scalar("float32")
INTS = [Scalar(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [Scalar(name) for name in ("float16", "bfloat16", "float32", "float64")]


def holds(kind, wanted):
    """Whether a value of one type is, or has a part of, another."""
    return kind == wanted or any(holds(part, wanted) for part in kind.parts)


def is_storable(kind):
    """Whether an array, a struct or a parameter can have this type."""
    return isinstance(kind, Scalar | Struct) or (isinstance(kind, Grid) and not kind.local)

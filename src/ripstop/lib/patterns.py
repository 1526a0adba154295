"""The families of types that the math builtins take, beyond those in authoring.py."""

from __future__ import annotations

from typing import Annotated, Any, TypeAlias

from ripstop.types.model import ANY_FLOAT, ANY_INT, ANY_NUMBER, FLOATS, INTS, array_type, composite
from ripstop.types.scalars import CLASSES

FLOAT_TYPES = tuple(CLASSES[kind] for kind in FLOATS)
NUMBER_TYPES = tuple(CLASSES[kind] for kind in INTS + FLOATS)

IntVec: TypeAlias = Annotated[Any, composite("vector", (0,), ANY_INT)]
IntMat: TypeAlias = Annotated[Any, composite("matrix", (0, 0), ANY_INT)]
FloatVec3: TypeAlias = Annotated[Any, composite("vector", (3,), ANY_FLOAT)]
SpatialVec: TypeAlias = Annotated[Any, composite("vector", (6,), ANY_FLOAT)]
FloatMat22: TypeAlias = Annotated[Any, composite("matrix", (2, 2), ANY_FLOAT)]
FloatMat33: TypeAlias = Annotated[Any, composite("matrix", (3, 3), ANY_FLOAT)]
FloatMat44: TypeAlias = Annotated[Any, composite("matrix", (4, 4), ANY_FLOAT)]
ScalarArray: TypeAlias = Annotated[Any, array_type(ANY_NUMBER, 1)]

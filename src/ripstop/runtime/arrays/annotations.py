"""`array[T]` and its relatives, which name a parameter's or a field's type and hold no data."""

from __future__ import annotations

import operator
import typing
from typing import Any

from ripstop.base.limits import MAX_RANK
from ripstop.types import model
from ripstop.types.annotations import as_type
from ripstop.types.composites import class_of


def element_class(kind: model.Type, given: Any = None) -> Any:
    """What `.dtype` shows for elements of this type. A user's subclass that was `given` stays."""
    if isinstance(given, type) and getattr(given, "_rs_type", None) is kind:
        return given
    return Any if kind is model.ANY else class_of(kind)


def checked_rank(ndim: Any) -> int:
    """The rank that an annotation names: an integer, a `Literal` of one, or 0 for `Any`."""
    if ndim is Any or ndim is int or isinstance(ndim, typing.TypeVar):
        return 0
    if typing.get_origin(ndim) is typing.Literal and len(typing.get_args(ndim)) == 1:
        (ndim,) = typing.get_args(ndim)
    if not hasattr(ndim, "__index__"):
        raise TypeError(f"an array's number of axes is an integer or Literal[n], not {ndim!r}")
    if not 1 <= ndim <= MAX_RANK:
        raise ValueError(f"a kernel's array has from 1 to {MAX_RANK} axes, not {ndim}")
    return operator.index(ndim)


class _ArrayAnnotation:
    """What `array[T]`, `array2d[T]`, `array[T, Literal[2]]` and `indexedarray[T]` give."""

    def __init__(self, subscript: Any, ndim: int | None, indexed: bool = False) -> None:
        dtype, *rank = subscript if isinstance(subscript, tuple) and subscript else (subscript,)
        if len(rank) > (ndim is None):
            raise TypeError("write array[dtype], array2d[dtype] or array[dtype, Literal[2]]")
        axes, kind = checked_rank(rank[0]) if rank else ndim or 1, as_type(dtype)
        self._rs_type = (model.indexed_array_type if indexed else model.array_type)(kind, axes)
        self.dtype = element_class(kind, dtype)
        self.ndim: Any = axes or Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ArrayAnnotation) and other._rs_type is self._rs_type

    def __hash__(self) -> int:
        return hash(self._rs_type)

    def __or__(self, other: Any) -> Any:
        return operator.getitem(typing.cast(Any, typing.Union), (self, other))

    def __ror__(self, other: Any) -> Any:
        return operator.getitem(typing.cast(Any, typing.Union), (other, self))

    def __reduce__(self) -> tuple[Any, ...]:
        indexed = isinstance(self._rs_type, model.IndexedArray)
        return _ArrayAnnotation, ((self.dtype, self.ndim), None, indexed)

    def __repr__(self) -> str:
        stem, _, rest = self._rs_type.name.partition("[")
        return f"wp.{stem}[{'' if self._rs_type.dtype.generic else 'wp.'}{rest}"

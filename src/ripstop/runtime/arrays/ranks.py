"""`array2d` and the other spellings that carry their number of axes in their name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ripstop.runtime.arrays.annotations import _ArrayAnnotation
from ripstop.runtime.arrays.core import array
from ripstop.runtime.arrays.indexed import indexedarray
from ripstop.runtime.arrays.layout import as_shape


def _ranked(cls: type, ndim: int) -> type:
    """A class that makes a `cls` when it is called, and an annotation when it is subscripted."""

    def make(_: type, *args: Any, **named: Any) -> Any:
        return cls(*args, **named | {"ndim": ndim})

    def annotate(_: type, dtype: Any) -> _ArrayAnnotation:
        return _ArrayAnnotation(dtype, ndim, indexed=cls is indexedarray)

    name = f"{cls.__name__}{ndim}d"
    doc = f"`{name}[T]` and `{name}(dtype=T)` annotate an {cls.__name__} of rank {ndim}."
    members = {"__new__": make, "__class_getitem__": annotate}
    return type(name, (), members | {"__doc__": doc, "__module__": "ripstop"})


if TYPE_CHECKING:
    array1d = array
    array2d = array
    array3d = array
    array4d = array
    indexedarray1d = indexedarray
    indexedarray2d = indexedarray
    indexedarray3d = indexedarray
    indexedarray4d = indexedarray
else:
    array1d, array2d, array3d, array4d = (_ranked(array, n) for n in (1, 2, 3, 4))
    indexedarray1d, indexedarray2d = _ranked(indexedarray, 1), _ranked(indexedarray, 2)
    indexedarray3d, indexedarray4d = _ranked(indexedarray, 3), _ranked(indexedarray, 4)


class fixedarray:
    """The annotation of a local array, such as `wp.zeros` makes in a kernel.

    A function with such a parameter takes any array of that dtype and number of axes.
    """

    def __init__(self, dtype: Any = Any, shape: Any = None) -> None:
        self.shape = (0,) if shape is None else as_shape(shape)
        self.ndim = len(self.shape)
        annotation = _ArrayAnnotation((dtype, self.ndim), None)
        self.dtype, self._rs_type = annotation.dtype, annotation._rs_type

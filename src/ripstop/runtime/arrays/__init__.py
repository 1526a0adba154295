"""Arrays: the class, the functions that make and copy them, and exchange with other libraries."""

from ripstop.runtime.arrays.core import array, array1d, array2d, array3d, array4d, empty, zeros

__all__ = ["array", "array1d", "array2d", "array3d", "array4d", "empty", "zeros"]

"""Scalar, vector, matrix, struct and array types: their layout, and their values in Python."""

from ripstop.types.composites import matrix, quaternion, transformation, vector

__all__ = ["matrix", "quaternion", "transformation", "vector"]

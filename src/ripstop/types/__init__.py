"""Scalar, vector, matrix, struct and array types: their layout, and their values in Python."""

from typing import Any as Any

from ripstop.types.composites import matrix as matrix
from ripstop.types.composites import quaternion as quaternion
from ripstop.types.composites import transformation as transformation
from ripstop.types.composites import vector as vector
from ripstop.types.queries import *

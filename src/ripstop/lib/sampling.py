"""Uniform points in simple shapes, and draws from a table. Each advances its `state`."""

from __future__ import annotations

import math
from typing import Annotated, Any, TypeAlias

from ripstop.lib.authoring import Int, Vec, builtin, fault_unless, helper, ref
from ripstop.lib.random import randf
from ripstop.lib.scalars import cbrt, cos, sin, sqrt
from ripstop.lib.search import lower_bound
from ripstop.types.model import FLOAT32, array_type
from ripstop.types.named import vec2, vec3
from ripstop.types.scalars import uint32

__all__ = [
    "sample_cdf",
    "sample_triangle",
    "sample_unit_cube",
    "sample_unit_disk",
    "sample_unit_hemisphere",
    "sample_unit_hemisphere_surface",
    "sample_unit_ring",
    "sample_unit_sphere",
    "sample_unit_sphere_surface",
    "sample_unit_square",
]

Floats: TypeAlias = Annotated[Any, array_type(FLOAT32, 1)]


@builtin
def sample_cdf(state: ref[uint32], cdf: Floats) -> Int:
    """An index drawn from a cumulative distribution, whose entries rise to 1."""
    fault_unless(len(cdf) > 0, "ValueError", "sample_cdf() cannot draw from an empty `cdf`")
    return lower_bound(cdf, randf(state))


@builtin
def sample_triangle(state: ref[uint32]) -> vec2:
    """Two barycentric coordinates of a point in a triangle. The third is 1 less their sum."""
    reach = sqrt(randf(state))
    return vec2(1.0 - reach, randf(state) * reach)


@builtin
def sample_unit_square(state: ref[uint32]) -> vec2:
    """A point whose two coordinates are in [-0.5, 0.5)."""
    return vec2(randf(state) - 0.5, randf(state) - 0.5)


@builtin
def sample_unit_cube(state: ref[uint32]) -> vec3:
    """A point whose three coordinates are in [-0.5, 0.5)."""
    return vec3(randf(state) - 0.5, randf(state) - 0.5, randf(state) - 0.5)


@builtin
def sample_unit_ring(state: ref[uint32]) -> vec2:
    """A point on the circle of radius 1."""
    angle = math.tau * randf(state)
    return vec2(cos(angle), sin(angle))


@builtin
def sample_unit_disk(state: ref[uint32]) -> Vec:
    """A point inside the circle of radius 1."""
    return sqrt(randf(state)) * sample_unit_ring(state)


@helper
def _sample_parallel(state: ref[uint32], z: float) -> vec3:
    """A point of the unit sphere at this height."""
    across = sqrt((1.0 - z) * (1.0 + z)) * sample_unit_ring(state)
    return vec3(across[0], across[1], z)


@builtin
def sample_unit_sphere_surface(state: ref[uint32]) -> Vec:
    """A point on the sphere of radius 1."""
    z = 1.0 - 2.0 * randf(state)
    return _sample_parallel(state, z)


@builtin
def sample_unit_sphere(state: ref[uint32]) -> Vec:
    """A point inside the sphere of radius 1."""
    return sample_unit_sphere_surface(state) * cbrt(randf(state))


@builtin
def sample_unit_hemisphere_surface(state: ref[uint32]) -> Vec:
    """A point on the sphere of radius 1, with z >= 0."""
    z = 1.0 - randf(state)
    return _sample_parallel(state, z)


@builtin
def sample_unit_hemisphere(state: ref[uint32]) -> Vec:
    """A point inside the sphere of radius 1, with z >= 0."""
    return sample_unit_hemisphere_surface(state) * cbrt(randf(state))

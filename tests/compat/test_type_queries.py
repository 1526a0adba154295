"""`wp.types` against Warp's answers."""

import ctypes
import itertools
from typing import Any

import pytest

import ripstop
from ripstop.compat.names import public_names


def element_types(wp):
    @wp.struct
    class Pair:
        a: float
        b: wp.vec3d

    scalars = [float, int, wp.bool, wp.float16, wp.bfloat16, wp.float32, wp.uint8, wp.int64]
    named = [wp.vec3, wp.vec2ub, wp.mat33d, wp.quat, wp.transformh, wp.spatial_vector]
    made = [wp.types.vector(3, float), wp.types.vector(5, wp.int8), wp.types.matrix((2, 3), float)]
    return [*scalars, *named, *made, wp.spatial_matrix, Pair]


def everything(wp):
    types = element_types(wp)
    arrays = [wp.array[float], wp.array2d(dtype=wp.vec3), wp.indexedarray(dtype=float)]
    others = [bool, True, wp.array, wp.indexedarray, wp.zeros(3, device="cpu"), Any, str, None]
    return [*types, *(kind() for kind in types), *arrays, *others]


@pytest.mark.parametrize("name", sorted(n for n in public_names()["types"] if "is_" in n))
def test_predicates(warp, name):
    ours, theirs = (list(map(getattr(wp.types, name), everything(wp))) for wp in (ripstop, warp))
    assert ours == [bool(answer) for answer in theirs]


@pytest.mark.parametrize("name", ["type_size", "type_size_in_bytes"])
def test_sizes(warp, name):
    ours, theirs = (list(map(getattr(wp.types, name), element_types(wp))) for wp in (ripstop, warp))
    assert ours == theirs
    with pytest.raises(TypeError, match="expected a scalar, vector, matrix or struct type"):
        getattr(ripstop.types, name)(ripstop.array[float])


def test_ctypes_have_the_same_size(warp):
    def sizes(wp):
        return [ctypes.sizeof(wp.types.type_ctype(kind)) for kind in element_types(wp)[:-1]]

    assert sizes(ripstop) == sizes(warp)


def test_names(warp):
    def names(wp):
        kinds = [kind for kind in element_types(wp)[:-1] if kind is not wp.bool]
        arrays = [wp.array[float], wp.array2d(dtype=wp.vec3), wp.zeros((2, 3), int, device="cpu")]
        return [wp.types.type_repr(kind) for kind in (*kinds, *arrays, Any)]

    assert names(ripstop) == names(warp)


def test_equality(warp):
    def table(wp):
        kinds = [*element_types(wp), bool, wp.vec4, wp.array[float], wp.array(dtype=wp.float32)]
        return [wp.types.types_equal(a, b) for a, b in itertools.product(kinds, kinds)]

    assert table(ripstop) == table(warp)

"""The expect_ family: when each faults, and what it says."""

import math
import re

import pytest

import ripstop as wp


@wp.struct
class Body:
    id: wp.uint64
    at: wp.vec2d


@wp.kernel
def expect(case: int, x: float, y: float):
    if case == 0:
        wp.expect_eq(x, y)
    elif case == 1:
        wp.expect_neq(x, y)
    elif case == 2:
        wp.expect_near(x, y)
    elif case == 3:
        wp.expect_eq(wp.mat22(1.0, 2.0, x, 4.0), wp.mat22(1.0, 2.0, y, 4.0))
    elif case == 4:
        wp.expect_neq(wp.vec2(1.0, x), wp.vec2(1.0, y))
    elif case == 5:
        wp.expect_near(wp.vec3(0.0, 0.0, x), wp.vec3(0.0, 0.0, y), tolerance=0.5)
    elif case == 6:
        wp.expect_eq(Body(1, wp.vec2d(0.0, wp.float64(x))), Body(1, wp.vec2d(0.0, 0.5)))
    elif case == 7:
        wp.expect_eq(wp.int8(x), -3)
        wp.expect_eq(y > 0.0, True)
    elif case == 8:
        wp.expect_near(2.0, wp.float16(x), wp.float16(y))
    else:
        wide = wp.vector(length=40, dtype=float)
        other = wide
        other[int(x)] = y
        wp.expect_eq(wide, other)


def run(*args):
    wp.launch(expect, 1, args)
    wp.synchronize()


def test_expectations_that_hold_are_silent(device, capfd):
    inf, nan = math.inf, math.nan
    for args in [
        (0, 0.0, -0.0), (1, 1.0, 2.0), (1, nan, nan), (2, 1.0, 1.0000005), (2, inf, inf),
        (2, nan, nan), (3, 3.0, 3.0), (4, 1.0, 2.0), (5, 1.0, 1.5), (6, 0.5, 0.0), (7, -3.0, 1.0),
        (8, 2.5, 0.5), (9, 39.0, 0.0),
    ]:  # fmt: skip
        run(*args)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((0, 1.0, 1.0000001), "expect_eq() failed: got 1, expected 1.00000012"),
        ((0, math.nan, math.nan), "got nan, expected nan"),
        ((1, 2.5, 2.5), "expect_neq() failed: the values are equal: 2.5 and 2.5"),
        ((2, 1.0, 1.5), "expect_near() failed: got 1, expected 1.5 to within 1e-06"),
        ((2, math.nan, 1.0), "got nan, expected 1 to within"),
        ((2, math.inf, -math.inf), "got inf, expected -inf to within"),
        ((3, 3.0, 7.0), "expect_eq() failed at [1, 0]: got 3, expected 7"),
        ((4, 2.0, 2.0), "equal in every component, such as at [0]: 1 and 1"),
        ((5, 1.0, 1.75), "failed at [2]: got 1, expected 1.75 to within 0.5"),
        ((6, 0.25, 0.0), "failed at .at[1]: got 0.25, expected 0.5"),
        ((7, -4.0, 1.0), "got -4, expected -3"),
        ((7, -3.0, -1.0), "got False, expected True"),
        ((8, 3.0, 0.5), "got 2, expected 3 to within the tolerance"),
        ((9, 33.0, 1.0), "failed at [33]: got 0, expected 1"),
    ],
)
def test_a_failure_shows_both_values_and_the_line(device, args, message):
    with pytest.raises(wp.KernelFault, match=re.escape(message)) as caught:
        run(*args)
    assert isinstance(caught.value, AssertionError)
    assert "test_expectations.py:" in str(caught.value)


@pytest.mark.parametrize(
    ("function", "args", "error", "message"),
    [
        (wp.expect_eq, (1, 2.5), AssertionError, "got 1, expected 2.5"),
        (wp.expect_near, (1, 2), AssertionError, "got 1, expected 2 to within 1e-06"),
        (wp.expect_eq, (wp.vec2(), wp.vec3()), TypeError, "must be vec2f, but the value is vec3f"),
        (wp.expect_near, (wp.vec2i(), wp.vec2i()), TypeError, "takes floats, not int32"),
        (wp.expect_near, (wp.float64(1), 1.0, wp.float32(1)), TypeError, "must be float64"),
    ],
)
def test_from_plain_python(function, args, error, message):
    with pytest.raises(error, match=message):
        function(*args)


def test_arrays_are_not_compared(cpu):
    @wp.kernel
    def compare(a: wp.array[float]):
        wp.expect_eq(a, a)

    with pytest.raises(wp.CompileError, match=r"(?s)cannot compare array\[float32\].*its elements"):
        wp.launch(compare, 1, [wp.zeros(1)])

"""What a launch refuses, before anything runs."""

import numpy as np
import pytest

import ripstop as wp


@wp.struct
class Params:
    source: wp.array[float]
    target: wp.array[float]


@wp.kernel
def k(out: wp.array[float], count: int, direction: wp.vec3, params: Params):
    out[0] = float(count) + direction[1]
    if params.target:
        params.target[0] = params.source[0]


def read_only():
    values = np.zeros(2, np.float32)
    values.flags.writeable = False
    return wp.array(values, device="cpu", copy=False)


def valid(**changes):
    given = {"out": wp.zeros(2), "count": 1, "direction": (1, 2, 3), "params": Params()}
    return list((given | changes).values())


@pytest.mark.parametrize(
    ("make", "natural", "says"),
    [
        (
            lambda: valid(out=wp.zeros(2, dtype=int)),
            TypeError,
            r"'out'.*array\[float32\].*array\[int32\]",
        ),
        (lambda: valid(out=wp.zeros((2, 2))), TypeError, r"'out'.*array2d\[float32\]"),
        (lambda: valid(out=[0.0]), TypeError, "'out'.*list"),
        (lambda: valid(count=2**40), OverflowError, "'count'.*1099511627776 does not fit int32"),
        (lambda: valid(count=1.5), TypeError, "'count'.*1.5"),
        (lambda: valid(count="1"), TypeError, "'count'.*str"),
        (lambda: valid(count=None), TypeError, "'count'.*None"),
        (lambda: valid(direction=wp.vec2()), TypeError, "'direction'.*vec3f.*vec2f"),
        (lambda: valid(direction=(1, 2)), ValueError, "'direction'.*3 numbers"),
        (lambda: valid(params=3), TypeError, "'params'.*Params"),
        (lambda: valid()[:3], TypeError, "takes 4 arguments.*gave 3; 'params' is missing"),
        (lambda: [*valid(), 1], TypeError, "takes 4 arguments.*gave 5"),
    ],
)
def test_bad_arguments(device, make, natural, says):
    with pytest.raises(wp.LaunchError, match=f"kernel 'k'.*{says}") as caught:
        wp.launch(k, 1, make())
    assert isinstance(caught.value, natural)


@pytest.mark.parametrize(
    "dim", [-1, (2, -1), 2**31, (), (1,) * 5, (2**31 - 1,) * 4, 1.0, None, "3"]
)
def test_bad_dims(device, dim):
    with pytest.raises(wp.LaunchError, match="dim") as caught:
        wp.launch(k, dim, valid())
    assert isinstance(caught.value, TypeError | ValueError)


def test_an_empty_launch_runs_nothing(device):
    args = valid()
    wp.launch(k, 0, args)
    wp.launch(k, (3, 0), args)
    assert not args[0].numpy().any()
    wp.launch(k, np.int64(1), args)
    assert args[0].numpy()[0] == 3


def test_read_only_memory_is_refused_only_where_it_is_written(cpu):
    for args in (valid(out=read_only()), valid(params=Params(wp.zeros(2), read_only()))):
        with pytest.raises(wp.LaunchError, match="read-only"):
            wp.launch(k, 1, args)
    target = wp.ones(2)
    wp.launch(k, 1, valid(params=Params(read_only(), target)))
    assert target.numpy()[0] == 0


def test_a_write_through_a_view_in_a_callee_counts(cpu):
    @wp.func(inline=False)
    def pick(a: wp.array[float], b: wp.array[float], first: bool):
        return a[:1] if first else b

    @wp.kernel
    def write(a: wp.array[float], b: wp.array[float], c: wp.array[float]):
        pick(a, b, c[0] > 0.0)[0] = 1.0

    wp.launch(write, 1, [wp.zeros(1), wp.zeros(1), read_only()])
    with pytest.raises(wp.LaunchError, match=r"'a'.*read-only"):
        wp.launch(write, 1, [read_only(), wp.zeros(1), wp.zeros(1)])


def test_an_array_on_another_device(cuda):
    with pytest.raises(wp.LaunchError, match=r"'out'.*on cpu.*launch is on cuda:0"):
        wp.launch(k, 1, valid(out=wp.zeros(2, device="cpu")))
    with pytest.raises(wp.LaunchError, match=r"'params'.*on cuda:0.*launch is on cpu"):
        wp.launch(
            k, 1, valid(out=wp.zeros(2, device="cpu"), params=Params(wp.zeros(2))), device="cpu"
        )


def test_only_kernels_are_launched_and_kernels_are_only_launched(cpu):
    with pytest.raises(wp.LaunchError, match=r"takes a @wp\.kernel"):
        wp.launch(k.func, 1, valid())
    with pytest.raises(TypeError, match="launched, not called"):
        k(*valid())

"""Launch bounds, register use and the choice of block size."""

import re

import numpy as np
import pytest

import ripstop as wp


def bounded(launch_bounds):
    @wp.kernel(launch_bounds=launch_bounds)
    def double(a: wp.array[int]):
        a[wp.tid()] = 2 * wp.tid()

    return double


@pytest.mark.parametrize("bounds", [64, (64, 1)])
def test_launch_bounds_give_right_results_and_refuse_larger_blocks(device, bounds):
    kernel = bounded(bounds)
    for block_dim in (None, 64, 32):
        a = wp.zeros(1000, dtype=int)
        wp.launch(kernel, 1000, [a], block_dim=block_dim)
        assert (a.numpy() == 2 * np.arange(1000)).all()
    a = wp.zeros(1000, dtype=int)
    with pytest.raises(wp.LaunchError, match=r"block_dim=128.*at most 64") as caught:
        wp.launch(kernel, 1000, [a], block_dim=128)
    assert isinstance(caught.value, ValueError)
    assert not a.numpy().any()


@pytest.mark.parametrize("bounds", [64, (64, 1)])
def test_launch_bounds_reach_the_ptx(build_cubin, bounds):
    ptx = build_cubin(bounded(bounds)).ptx
    assert re.search(r"\.maxntid 64\b", ptx)
    assert bool(re.search(r"\.minnctapersm 1\b", ptx)) == isinstance(bounds, tuple)


@pytest.mark.parametrize("bounds", [0, 2048, (), (64, 0), (64, 1, 1), "many", 6.5])
def test_impossible_launch_bounds(bounds):
    with pytest.raises(ValueError, match="launch_bounds"):
        bounded(bounds)


@pytest.mark.parametrize("block_dim", [1025, 2**40, 1.5])
def test_impossible_block_sizes(device, block_dim):
    with pytest.raises(wp.LaunchError, match=r"at most 1024|needs an integer"):
        wp.launch(bounded(None), 1, [wp.zeros(1, dtype=int)], block_dim=block_dim)


mat44d = wp.mat44d


def hungry_kernel(**options):
    @wp.kernel(**options)
    def hungry(m: wp.array2d[mat44d], steps: int):
        i = wp.tid()
        a, b, c = m[i, 0], m[i, 1], m[i, 2]
        for _ in range(steps):
            a, b, c = (a + b) * 0.5, (b + c) * 0.5, (c + a) * 0.5
        m[i, 0], m[i, 1], m[i, 2] = a, b, c

    return hungry


def test_register_use_is_known_with_no_gpu(build_cubin):
    assert build_cubin(hungry_kernel()).resources.registers > 64
    for options in ({"launch_bounds": 1024}, {"cuda_max_registers": 64}):
        squeezed = build_cubin(hungry_kernel(**options)).resources
        assert squeezed.registers <= 64
        assert squeezed.spill_bytes > 0


def test_a_register_hungry_kernel_gets_a_block_that_fits(cuda):
    values = np.random.default_rng(0).random((3000, 3, 4, 4))
    m, kernel = wp.array(values, dtype=mat44d), hungry_kernel()
    with pytest.raises(wp.LaunchError) as caught:
        wp.launch(kernel, 3000, [m, 5], block_dim=1024)
    found = re.search(r"needs (\d+) registers.*largest block that fits is (\d+)", str(caught.value))
    registers, largest = map(int, found.groups())
    assert registers > 64
    assert (m.numpy() == values).all()
    with pytest.raises(wp.LaunchError):
        wp.launch(kernel, 3000, [m, 5], block_dim=largest + 1)
    wp.launch(kernel, 3000, [m, 2], block_dim=largest)
    wp.launch(kernel, 3000, [m, 3])
    for _ in range(5):
        values = (values + np.roll(values, -1, axis=1)) * 0.5
    np.testing.assert_allclose(m.numpy(), values, rtol=1e-14)


@pytest.mark.parametrize("dim", [(1,), (1000,), (7, 3), (5, 1, 33), (3, 4, 5, 67)])
@pytest.mark.parametrize("max_blocks", [0, 2])
def test_every_index_runs_once(device, dim, max_blocks):
    @wp.kernel
    def one(a: wp.array4d[int]):
        a[wp.tid(), 0, 0, 0] += 1

    @wp.kernel
    def two(a: wp.array4d[int]):
        i, j = wp.tid()
        a[i, j, 0, 0] += 1

    @wp.kernel
    def three(a: wp.array4d[int]):
        i, j, k = wp.tid()
        a[i, j, k, 0] += 1

    @wp.kernel
    def four(a: wp.array4d[int]):
        i, j, k, l = wp.tid()
        a[i, j, k, l] += 1

    a = wp.zeros((*dim, 1, 1, 1)[:4], dtype=int)
    wp.launch([one, two, three, four][len(dim) - 1], dim, [a], max_blocks=max_blocks)
    assert (a.numpy() == 1).all()

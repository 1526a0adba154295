"""`launch(..., record_cmd=True)`, and the arguments of `launch` itself."""

import ctypes
import gc
import weakref
from typing import Any

import pytest
from support.work import add, first, ints

import ripstop as wp


def test_each_change_takes_effect(device):
    a, b = ints(0, 0, 0), ints(100, 100, 100)
    command = wp.launch(add, 3, [a, 1], record_cmd=True)
    assert first(a) == 0
    command.launch()
    command.set_dim(2)
    command.set_param_at_index(1, 10)
    command.launch()
    command.set_param_by_name("a", b)
    command.set_param_by_name_from_ctype("n", ctypes.c_int(5))
    command.launch()
    command.set_params([a])
    command.launch()
    assert (a.numpy().tolist(), b.numpy().tolist()) == ([16, 16, 1], [105, 105, 100])


@pytest.mark.parametrize(
    ("change", "natural", "text"),
    [
        (lambda c: c.set_param_at_index(1, 2**40), OverflowError, "argument 'n'"),
        (lambda c: c.set_params([ints(5), "x"]), TypeError, "argument 'n'"),
        (lambda c: c.set_param_by_name("a", wp.zeros(1)), TypeError, "argument 'a'"),
        (lambda c: c.set_param_by_name("nn", 1), ValueError, "Did you mean 'n'"),
        (lambda c: c.set_param_at_index(2, 1), IndexError, "has 2 parameters"),
        (lambda c: c.set_params([None, 1, 2]), TypeError, "takes 2 arguments"),
        (lambda c: c.set_dim(-1), ValueError, "is negative"),
    ],
)
def test_a_refused_change_changes_nothing(cpu, change, natural, text):
    a = ints(0)
    command = wp.launch(add, 1, [a, 3], record_cmd=True)
    with pytest.raises(wp.LaunchError, match=text) as caught:
        change(command)
    assert isinstance(caught.value, natural)
    command.launch()
    assert first(a) == 3


@pytest.mark.parametrize("change", [lambda c: c.set_dim(5), lambda c: c.set_params([ints(0)])])
def test_bounds_are_checked_again_after_a_change(device, change):
    command = wp.launch(add, 4, [ints(0, 0, 0, 0), 1], record_cmd=True)
    command.launch()
    change(command)
    with pytest.raises(IndexError, match="kernel 'add'"):
        command.launch()
        wp.synchronize()


def test_it_follows_captured_values_and_generic_types(cpu):
    step = 1

    @wp.kernel
    def bump(a: wp.array[Any]):
        a[0] += a.dtype(step)

    a, b = ints(0), wp.zeros(1, dtype=wp.float64)
    command = wp.launch(bump, 1, [a], record_cmd=True)
    command.launch()
    step = 10
    command.launch()
    command.set_params([b])
    command.launch()
    assert (first(a), b.numpy()[0]) == (11, 10.0)


def test_it_can_start_empty_and_be_captured(device):
    a, command = ints(0), wp.Launch(add, device)
    command.set_dim(1)
    command.set_params([a, 2])
    with wp.ScopedCapture() as capture:
        command.launch()
        command.set_params([ints(0) if device.is_cpu else a, 0])
    del command
    gc.collect()
    wp.capture_launch(capture.graph)
    assert first(a) == 2


def test_an_array_is_not_a_list_of_inputs(cpu):
    with pytest.raises(wp.LaunchError, match="inputs must be a list of arguments"):
        wp.launch(add, 1, ints(1, 2))


@pytest.mark.parametrize("dim", [(-1, 1), (1, -1), (2**31, 1), (1, 2**31), (1.0, 1), (1,) * 5, ()])
def test_a_bad_dim_is_refused(cpu, dim):
    with pytest.raises(wp.LaunchError, match="dim"):
        wp.launch(add, dim, [ints(0), 1])


def test_print_launches_and_verify_cuda(device, settings, capsys):
    settings(print_launches=True, verify_cuda=True)
    with pytest.raises(IndexError):
        wp.launch(add, 2, [ints(0), 1])
    assert capsys.readouterr().out == f"kernel: add dim: (2,) device: {device}\n"


def test_a_graph_keeps_an_argument_that_is_later_replaced(cpu):
    command = wp.launch(add, 1, [None, 1], record_cmd=True)
    a = ints(0)
    alive = weakref.ref(a)
    command.set_param_at_index(0, a)
    with wp.ScopedCapture() as capture:
        command.launch()
    command.set_param_at_index(0, ints(0))
    del a
    gc.collect()
    wp.capture_launch(capture.graph)
    assert first(alive()) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("in_graph", [False, True])
def test_a_tensor_is_ordered_against_the_stream_of_each_launch(in_graph):
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(1, dtype=torch.int32, device="cuda")
    command = wp.launch(add, 1, [tensor, 1], device="cuda:0", record_cmd=True)
    with wp.ScopedCapture("cuda:0") as capture:
        command.launch()
    for _ in range(2):  # The first turn loads kernels, which waits for the GPU.
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            tensor.fill_(10)
            wp.capture_launch(capture.graph) if in_graph else command.launch()
            assert (2 * tensor).item() == 22

"""Launches survive `fork`, Python threads and Ctrl-C, and leak nothing."""

import gc
import os
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from process.scripts import KERNEL

import ripstop as wp

ENDLESS = """
import os, signal, threading, time
wp.config.cpu_threads = 3

@wp.kernel
def endless(state: wp.array(dtype=int)):
    i, j = wp.tid()
    x = wp.uint32(i + j)
    for _ in range(1000):
        x = x * x + wp.uint32(1)
    state[0] = int(x) | 1

state = np.zeros(1, np.int32)

def launch_endless():
    wp.launch(endless, (1 << 30, 1 << 30), [state], device="cpu")

def wait_until_running():
    while not state[0]:
        time.sleep(0.01)

def check():
    assert (run(100_000) == 3 * np.arange(100_000) + 1).all()

def in_child(work):
    if (pid := os.fork()) == 0:
        signal.alarm(60)
        work()
        os._exit(0)
    return os.waitpid(pid, 0)[1]
"""


@pytest.fixture
def output_of(run_script):
    def run(body):
        done = run_script(KERNEL + ENDLESS + textwrap.dedent(body))
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run


def test_fork_after_and_during_a_launch(output_of):
    assert output_of("""
        check()
        print(in_child(check))
        threading.Thread(target=launch_endless, daemon=True).start()
        wait_until_running()
        print(in_child(check), in_child(lambda: os._exit(in_child(check) != 0)))
        check()
    """) == ["0", "0", "0"]  # fmt: skip


@pytest.mark.parametrize("event", ["compile", "subprocess.Popen"])
def test_fork_while_another_thread_compiles(output_of, event):
    assert output_of(f"""
        import sys
        from ripstop.device.cpu.native import pool
        pool.get()
        wp.config.cache_kernels = False
        inside, forked = threading.Event(), threading.Event()
        def pause(event, args):
            if event == {event!r} and threading.current_thread() is other:
                inside.set()
                forked.wait()
        other = threading.Thread(target=check)
        sys.addaudithook(pause)
        other.start()
        inside.wait()
        print(in_child(check))
        forked.set()
    """) == ["0"]  # fmt: skip


def test_ctrl_c_stops_a_long_launch_and_the_process_goes_on(output_of):
    assert output_of("""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def press():
            wait_until_running()
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=press).start()
        try:
            launch_endless()
        except KeyboardInterrupt:
            print("interrupted")
        state[0] = 0
        check()
        print(state[0])  # Nothing of the launch is still running.
    """) == ["interrupted", "0"]  # fmt: skip


def scaler(factor):
    @wp.kernel
    def scale(a: wp.array(dtype=int), shift: int):
        i = wp.tid()
        a[i + shift] = wp.max(i, 0) * factor

    return scale


def test_eight_threads_compile_launch_and_get_their_own_faults(cpu, settings, tmp_path):
    settings(kernel_cache_dir=tmp_path)
    shared, start = scaler(100), threading.Barrier(8)

    def work(number):
        start.wait()
        size = 20_000 + number
        for kernel, factor in [(shared, 100), (scaler(number), number)] * 10:
            a = wp.zeros(size, dtype=int)
            with pytest.raises(IndexError, match=f"index {size} is out of range"):
                wp.launch(kernel, size, [a, 1])
            wp.launch(kernel, size, [a, 0])
            np.testing.assert_array_equal(a.numpy(), np.arange(size) * factor)

    limit, interval = sys.getrecursionlimit(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert sys.getrecursionlimit() == limit


def held():
    """Python's blocks, resident pages, open files and threads."""
    gc.collect()
    with open("/proc/self/statm") as file:
        pages = int(file.read().split()[1])
    counts = (len(os.listdir(f"/proc/self/{name}")) for name in ("fd", "task"))
    return np.array([sys.getallocatedblocks(), pages, *counts])


def test_launches_faults_and_allocations_leak_nothing(cpu):
    kernel, a = scaler(2), wp.zeros(2000, dtype=int)

    def work(scale):
        for turn in range(100 * scale):
            wp.launch(kernel, 1 + turn % 8, [a, 0])
        for turn in range(10 * scale):
            wp.launch(kernel, 8, [wp.zeros(2000 + turn % 8, dtype=int), 0])
        for _ in range(scale):
            with pytest.raises(IndexError):
                wp.launch(kernel, 8, [a, 2000])

    work(20)
    before = held()
    work(1000)
    assert (held() - before <= [500, 500, 0, 0]).all(), held() - before

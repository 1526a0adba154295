"""The small program that these tests run in processes of its own."""

KERNEL = """\
import numpy as np
import ripstop as wp

@wp.func
def triple(x: int):
    return 3 * x

@wp.kernel
def fill(a: wp.array(dtype=int), shift: int):
    i = wp.tid()
    a[i + shift] = triple(i) + 1

def run(n=4, shift=0):
    a = np.zeros(n, np.int32)
    wp.launch(fill, n, [a, shift], device="cpu")
    return a
"""
PROGRAM = KERNEL + "\nprint(run().tolist())\n"
ANSWER = "[1, 4, 7, 10]\n"

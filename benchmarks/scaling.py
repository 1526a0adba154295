"""How compile time and memory grow with a kernel's size."""

import importlib.util
import tempfile
import time
import tracemalloc
from pathlib import Path

from rich.table import Table

import ripstop

HEAD = """import ripstop as wp

@wp.kernel
def kernel(x: wp.array[wp.vec3], links: wp.array2d[int], out: wp.array[wp.vec3]):
    i = wp.tid()
    total = wp.vec3()
"""
STEP = """
    d{0} = x[links[{0}, i]] - x[i]
    if wp.length(d{0}) > {0}.5:
        total += wp.cross(d{0}, total) * 0.{0}1
"""
USUAL = 6
"""Steps in a usual kernel. That is about 270 syntax nodes, the median of MuJoCo Warp's kernels."""


def _compile(steps, device, trace):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scaled.py")
        path.write_text(
            HEAD + "".join(STEP.format(k) for k in range(steps)) + "    out[i] = total\n"
        )
        spec = importlib.util.spec_from_file_location("scaled", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        x = ripstop.zeros(1, dtype=ripstop.vec3, device=device)
        args = [x, ripstop.zeros((steps, 1), dtype=int, device=device), ripstop.clone(x)]
        if trace:
            tracemalloc.start()
        started = time.perf_counter()
        ripstop.launch(module.kernel, 1, args, device=device)
        seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak / 2**20 if trace else seconds


def report(console, device):
    table = Table(
        "size", "s", "s per usual kernel", "Python's peak, MB", title="Compiling one kernel"
    )
    cached, ripstop.config.cache_kernels = ripstop.config.cache_kernels, False
    with console.status("scaling"):
        _compile(1, device, trace=False)
        for times in (1, 10, 100):
            seconds, peak = (_compile(USUAL * times, device, trace) for trace in (False, True))
            table.add_row(f"{times}x", f"{seconds:.2f}", f"{seconds / times:.3f}", f"{peak:.1f}")
    ripstop.config.cache_kernels = cached
    console.print(table)

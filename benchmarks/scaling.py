"""How compile time and memory grow with a kernel's size. It needs no GPU."""

import linecache
import time
import tracemalloc

from rich.table import Table

import ripstop
from ripstop.compiler.facts import Facts
from ripstop.toolchain.clang import CpuCompiler
from ripstop.toolchain.cuda import ClangCuda, Nvrtc

HEAD = """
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
COMPILERS = {"cpu": CpuCompiler(), "nvrtc": Nvrtc(90), "clang": ClangCuda(90)}


def _seconds(steps, compiler):
    """From source to binary, for the variant that keeps every check."""
    text = HEAD + "".join(map(STEP.format, range(steps))) + "    out[i] = total\n"
    linecache.cache["<scaled>"] = (len(text), None, text.splitlines(keepends=True), "<scaled>")
    scope = {"wp": ripstop, "__name__": "scaled"}
    exec(compile(text, "<scaled>", "exec"), scope)
    started = time.perf_counter()
    scope["kernel"].compilation().build(compiler, Facts(dense=-1, narrow=compiler.dialect != "cpu"))
    return time.perf_counter() - started


def report(console, sizes=(1, 10, 30)):
    columns = [f"{name}, s" for name in COMPILERS]
    table = Table("size", *columns, "Python's peak, MB", title="Compiling one kernel")
    cached, ripstop.config.cache_kernels = ripstop.config.cache_kernels, False
    with console.status("scaling"):
        for compiler in COMPILERS.values():
            _seconds(1, compiler)
        for times in sizes:
            seconds = [f"{_seconds(USUAL * times, each):.2f}" for each in COMPILERS.values()]
            tracemalloc.start()
            _seconds(USUAL * times, COMPILERS["cpu"])
            table.add_row(
                f"{times}x", *seconds, f"{tracemalloc.get_traced_memory()[1] / 2**20:.1f}"
            )
            tracemalloc.stop()
    ripstop.config.cache_kernels = cached
    console.print(table)

"""Kernels from short pieces of text, for tests whose point is one or two lines."""

import hashlib
import linecache
import math
import textwrap

import numpy as np

import ripstop as wp

SIGNATURE = "o: wp.array[wp.float64], a: wp.array[float], grid: wp.array2d[int], n: int, f: float"


def define(source, **scope):
    """Run a module's text so that Python keeps its source. Gives its variables."""
    source = textwrap.dedent(source)
    path = f"<snippet {hashlib.sha256(source.encode()).hexdigest()[:8]}>"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    scope = {"__name__": "snippets", "wp": wp, "math": math, **scope}
    exec(compile(source, path, "exec"), scope)
    return scope


def kernel_of(body, prelude="", signature=SIGNATURE, **scope):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    text = f"{textwrap.dedent(prelude)}\n@wp.kernel\ndef k({signature}):\n{body}\n"
    return define(text, **scope)["k"]


def arguments(count=1, n=3):
    """`a` is [10, 20, 30], `grid` is [[0, 1, 2], [3, 4, 5]], and `f` is 1.5."""
    a, grid = wp.array([10, 20, 30], dtype=float), wp.array(np.arange(6).reshape(2, 3), dtype=int)
    return [wp.zeros(count, dtype=wp.float64), a, grid, n, 1.5]


def run(body, prelude="", n=3, **scope):
    """Run a body in one thread. Its last line is a list of expressions, whose values it gives."""
    *lines, last = textwrap.dedent(body).strip("\n").split("\n")
    lines += [f"results = ({last},)", "for slot in range(wp.static(len(results))):"]
    lines += [
        "    o[slot] = wp.float64(results[wp.static(slot)])",
        "o[63] = wp.float64(len(results))",
    ]
    args = arguments(64, n)
    wp.launch(kernel_of("\n".join(lines), prelude, **scope), 1, args)
    values = args[0].numpy()
    return values[: int(values[63])].tolist()

"""Kernel times, with results compared."""

import functools
import statistics
import time

import numpy as np
from rich.table import Table

import ripstop
from benchmarks import runners

MOST_DIFFERING = 0.01
"""The share of results that may differ. Fused rounding moves a few orbits and rays a long way."""


def contenders(device):
    """Labels and runners. The first is the one that the others are measured against."""
    ours = runners.under_ripstop
    found = {"Ripstop": ours, "checks off": functools.partial(ours, checks="off")}
    if device != "cpu":
        found["Clang"] = functools.partial(ours, llvm_cuda=True)
        found["Clang, off"] = functools.partial(ours, checks="off", llvm_cuda=True)
        found["plain CUDA"] = runners.as_plain_cuda
    if runners.load_warp() is not None:
        found["Warp"] = runners.under_warp
    return found


def measure(name, device, rounds):
    """Median milliseconds for each contender. They take turns, so that noise reaches them alike."""
    runs = {label: run for label, make in contenders(device).items() if (run := make(name, device))}
    expected = None
    for label, run in runs.items():
        run.launch()
        result = run.result().copy()
        expected = result if expected is None else expected
        if np.array_equal(result, expected):
            continue
        scale = 1e-4 * np.abs(expected).mean()
        differing = 1 - np.isclose(result, expected, rtol=1e-4, atol=scale).mean()
        if differing > MOST_DIFFERING:
            raise SystemExit(f"{name}: {differing:.1%} of the results of '{label}' differ")
    batch = 3 if device == "cpu" else 20
    times = {label: [] for label in runs}
    for _ in range(rounds):
        for label, run in runs.items():
            run.launch()
            run.wait()
            start = time.perf_counter()
            for _ in range(batch):
                run.launch()
            run.wait()
            times[label].append((time.perf_counter() - start) * 1e3 / batch)
    return {label: statistics.median(each) for label, each in times.items()}


def report(console, device, names, rounds):
    first, *others = contenders(device)
    title = f"Kernels on {ripstop.get_device(device).name}"
    table = Table("kernel", f"{first}, ms", *others, title=title)
    table.caption = "Other columns: their time over Ripstop's with checks on. Above 1 is slower."
    ratios = {label: [] for label in others}
    for name in names or runners.load_kernels(ripstop, "names").CASES:
        with console.status(name):
            times = measure(name, device, rounds)
        cells = []
        for label in others:
            ratios[label] += [times[label] / times[first]] if label in times else []
            cells.append(f"{ratios[label][-1]:.2f}x" if label in times else "")
        table.add_row(name, f"{times[first]:.3f}", *cells)
    table.add_section()
    means = (f"{statistics.geometric_mean(r):.2f}x" if r else "" for r in ratios.values())
    table.add_row("geometric mean", "", *means)
    console.print(table)

"""Runs the same kernels under Ripstop and its peers, compares the results and prints ratios."""

import argparse

from rich.console import Console

from benchmarks import latency, runners, scaling, throughput

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("kernels", nargs="*", help="run only these, and leave out the latencies")
parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
parser.add_argument("--rounds", type=int, default=7, help="timings to take the median of")
options = parser.parse_args()

console = Console(width=100)
if runners.load_warp() is None:
    console.print("warp-lang is not installed, so Warp's columns are left out.")
throughput.report(console, options.device, options.kernels, options.rounds)
if not options.kernels:
    latency.report(console, options.device)
    latency.report_compiling(console, options.device)
    scaling.report(console)

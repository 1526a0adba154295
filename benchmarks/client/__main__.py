"""Runs MuJoCo Warp's tests under Ripstop and Warp, then compiles its kernels."""

import argparse

from benchmarks.client import kernels, suites

parser = argparse.ArgumentParser(prog="python -m benchmarks.client", description=__doc__)
parser.add_argument("--only", choices=["tests", "kernels"])
parser.add_argument("--compiler", action="append", choices=list(kernels.COMPILERS))
options = parser.parse_args()

if options.only != "kernels":
    suites.report()
if options.only != "tests":
    kernels.report(options.compiler or list(kernels.COMPILERS))

"""Runs MuJoCo Warp's tests and part of a step under Ripstop and Warp, then compiles its kernels."""

import argparse

from benchmarks.client import kernels, suites

parser = argparse.ArgumentParser(prog="python -m benchmarks.client", description=__doc__)
parser.add_argument("--only", choices=["tests", "stages", "kernels"])
parser.add_argument("--compiler", action="append", choices=list(kernels.COMPILERS))
options = parser.parse_args()

if options.only in (None, "tests"):
    suites.report_tests()
if options.only in (None, "stages"):
    suites.report_stages()
if options.only in (None, "kernels"):
    kernels.report(options.compiler or list(kernels.COMPILERS))

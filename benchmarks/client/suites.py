"""Runs the client's own tests, from empty caches, under Ripstop and under Warp."""

import os
import subprocess
import sys
import tempfile
import time

SUITES = ("math_test", "util_misc_test", "collision_primitive_core_test")
TAKES_A_GRADIENT = "test_safe_sqrt"


def run(framework):
    """Seconds on the clock. Exits if a test fails."""
    start = ["-m", "ripstop", "run"] if framework == "Ripstop" else []
    pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", f"not {TAKES_A_GRADIENT}"]
    modules = [f"mujoco_warp._src.{suite}" for suite in SUITES]
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"RIPSTOP_CACHE_DIR": folder, "WARP_CACHE_PATH": folder}
        command = [sys.executable, *start, *pytest, "--pyargs", *modules]
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        seconds = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(
            f"The client's tests failed under {framework}:\n{done.stdout}{done.stderr}"
        )
    print(f"{framework}: {done.stdout.splitlines()[-1].partition(' in ')[0]}, {seconds:.1f} s")
    return seconds


def report():
    ours, theirs = run("Ripstop"), run("Warp")
    print(f"From a cold cache, Warp takes {theirs / ours:.2f}x Ripstop's time.")

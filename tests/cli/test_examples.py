"""The example programs print the same under `ripstop run` as under Warp."""

import importlib.util
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))

UNDER_WARP = """
import runpy, sys, warp
warp.config.log_level = warp.LOG_ERROR
warp.config.kernel_cache_dir = "warp-cache"
warp.set_device("cpu")
runpy.run_path(sys.argv[1], run_name="__main__")
"""


@pytest.mark.skipif(not importlib.util.find_spec("warp"), reason="needs warp-lang")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(python, ripstop, example):
    ours = ripstop("run", example, env={"CUDA_VISIBLE_DEVICES": ""})
    theirs = python("-c", UNDER_WARP, example)
    assert (ours.returncode, ours.stderr, theirs.returncode) == (0, "", 0)
    assert ours.stdout.strip() and ours.stdout == theirs.stdout

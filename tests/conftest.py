"""Fixtures that every test can use."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

import ripstop as wp

CUDA_COMPILERS = ("nvrtc", "clang")


def pytest_configure(config):
    if "RIPSTOP_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="ripstop-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["RIPSTOP_CACHE_DIR"] = folder.name
    wp.config.kernel_cache_dir = os.environ["RIPSTOP_CACHE_DIR"]
    wp.config.verify_ir = True
    # Child processes must import the same Ripstop as this one.
    paths = [str(Path(wp.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if os.environ.get("RIPSTOP_REQUIRE_GPU"):
        wp.get_device("cuda:0")


def pytest_collection_modifyitems(config, items):
    """With no GPU, tests that need one are deselected: hundreds of skips would hide a real one."""
    if not wp.is_cuda_available():
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


@pytest.fixture
def settings():
    """Call it with keywords to change `wp.config` until the test ends."""
    before = {}

    def change(**values):
        for name, value in values.items():
            before.setdefault(name, getattr(wp.config, name))
            setattr(wp.config, name, value)

    yield change
    for name, value in before.items():
        setattr(wp.config, name, value)


def _default_device(target, settings):
    settings(llvm_cuda=target == "clang")
    chosen, before = wp.get_device("cpu" if target == "cpu" else "cuda:0"), wp.get_device()
    wp.set_device(chosen)
    yield chosen
    wp.set_device(before)
    wp.synchronize()


_ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in CUDA_COMPILERS]


@pytest.fixture(params=["cpu", *_ON_GPU])
def device(request, settings):
    """The CPU, then the GPU under each compiler. It is the default device during the test."""
    yield from _default_device(request.param, settings)


@pytest.fixture(params=_ON_GPU)
def cuda(request, settings):
    """The GPU under each compiler. It is the default device during the test."""
    yield from _default_device(request.param, settings)


@pytest.fixture
def cpu(settings):
    """The CPU, as the default device."""
    yield from _default_device("cpu", settings)


@pytest.fixture(params=CUDA_COMPILERS)
def build_cubin(request):
    """Compiles a kernel for sm_90 under each compiler, with no GPU, and gives its Binary."""
    from ripstop.compiler.facts import Facts
    from ripstop.toolchain.cuda import ClangCuda, Nvrtc

    compiler = {"nvrtc": Nvrtc, "clang": ClangCuda}[request.param](90)

    def build(kernel, args=(), rank=1):
        return kernel.compilation(args).build(compiler, Facts(rank, narrow=True)).binary

    build.compiler = request.param
    return build


@pytest.fixture
def run_script(tmp_path):
    """Runs Python source as a file in a new process, and gives the CompletedProcess."""

    def run(source, *args, env=None, timeout=120):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(source))
        return subprocess.run(
            [sys.executable, str(path), *args],
            capture_output=True,
            text=True,
            env=os.environ | (env or {}),
            timeout=timeout,
            check=False,
        )

    return run

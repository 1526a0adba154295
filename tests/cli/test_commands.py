"""`ripstop info` and `ripstop cache`."""

import pytest
from typer.testing import CliRunner

import ripstop as wp
from ripstop.cli.commands import app
from ripstop.toolchain import cache


def command(*args):
    result = CliRunner().invoke(app, args, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_version():
    assert command("--version") == f"ripstop {wp.__version__}\n"


def test_info_names_every_device_and_the_compiler():
    text = command("info")
    for device in wp.get_devices():
        assert device.alias in text and device.name in text
    assert "clang version" in text and cache.folder() in text
    assert ("cuda           not available: " in text) == (not wp.is_cuda_available())


def test_info_says_how_to_get_what_is_missing(ripstop, tmp_path):
    (tmp_path / "cuda.py").touch()  # This hides NVIDIA's packages.
    (tmp_path / "file").touch()
    done = ripstop("info", env={"RIPSTOP_CLANG": "no-clang", "RIPSTOP_CACHE_DIR": "file/cache"})
    rows = {line[:17].strip(): line[17:] for line in done.stdout.splitlines()}
    assert done.returncode == 0, done.stderr
    assert "not available" in rows["CPU"] and "no-clang" in rows["CPU"]
    assert "pip install 'ripstop[cuda]'" in rows["CUDA, NVRTC"]
    assert "cannot be written" in rows["Cache"]


@pytest.fixture
def small_cache(settings, tmp_path):
    settings(kernel_cache_dir=tmp_path)
    for name in "ab":
        cache.store(cache.key(name), {}, bytes(2000))
    (tmp_path / "notes.txt").write_text("not an entry")
    return tmp_path


def test_cache_list(small_cache):
    *entries, summary = command("cache", "list").splitlines()
    expected = {(f.name[:16], f"{f.stat().st_size:,}") for f in small_cache.glob("*.entry")}
    assert {(line.split()[0], line.split()[-2]) for line in entries} == expected
    assert summary.startswith(f"{small_cache}: 2 entries")


def test_cache_clear_leaves_other_files(small_cache):
    assert command("cache", "clear") == f"Removed 2 entries from {small_cache}\n"
    assert [file.name for file in small_cache.iterdir()] == ["notes.txt"]


def test_clear_kernel_cache_leaves_other_files(small_cache):
    wp.clear_kernel_cache()
    assert [file.name for file in small_cache.iterdir()] == ["notes.txt"]


def test_a_cache_that_does_not_exist_is_empty(settings, tmp_path):
    settings(kernel_cache_dir=tmp_path / "absent")
    assert "0 entries" in command("cache", "list")
    assert "Removed 0 entries" in command("cache", "clear")

"""What editors and type checkers see."""

import inspect
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import ripstop as wp
from ripstop.frontend.definition import KernelCallable

ORDINARY = Path(__file__).parent / "data/ordinary_kernels.py"
MISTAKES = """
wp.lanch(push, dim=1)
falloff(wp.vec3())
Body().mas = 1.0
wp.cross(wp.vec3())
"""


def test_the_ordinary_file_runs(cpu, capsys, settings):
    settings(quiet=False)
    runpy.run_path(str(ORDINARY), run_name="__main__")
    assert capsys.readouterr().out == "4 21.0\n"


def test_mypy_accepts_an_ordinary_file_and_finds_mistakes(tmp_path):
    pytest.importorskip("mypy")
    text = ORDINARY.read_text(encoding="utf-8")
    (tmp_path / "user.py").write_text(text + MISTAKES)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent", "user.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(Path(wp.__file__).parents[1])},
        capture_output=True,
        text=True,
        check=False,
    )
    lines = {int(line.split(":")[1]) for line in done.stdout.splitlines() if ": error:" in line}
    assert lines == {text.count("\n") + n for n in (2, 3, 4, 5)}, done.stdout + done.stderr


def test_the_package_is_marked_as_typed():
    assert (Path(wp.__file__).parent / "py.typed").exists()


def test_every_function_has_a_signature_and_a_docstring():
    functions = {
        name: value
        for name, value in (vars(wp) | vars(wp.types) | vars(wp.utils)).items()
        if name[0] != "_" and (isinstance(value, KernelCallable) or inspect.isfunction(value))
    }
    assert len(functions) > 200
    assert [name for name, value in functions.items() if not inspect.getdoc(value)] == []
    for name, value in functions.items():
        parameters = list(inspect.signature(value).parameters)
        assert "cx" not in parameters and parameters != ["args", "kwargs"], name
        assert inspect.getdoc(value) != inspect.getdoc(type(value)), name

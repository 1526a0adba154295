import os
import subprocess
import sys

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs Python with these arguments in the test's folder."""

    def run(*args, env=None, stdin=""):
        return subprocess.run(
            [sys.executable, *map(str, args)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    return run


@pytest.fixture
def ripstop(python):
    """Runs the `ripstop` command in the test's folder."""
    return lambda *args, **options: python("-m", "ripstop", *args, **options)

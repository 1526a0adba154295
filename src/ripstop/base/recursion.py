"""Room for the compiler to recurse as deeply as its own limits on nesting allow."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ripstop.base.errors import CompileError
from ripstop.base.limits import MAX_CALL_DEPTH, MAX_NESTING

_EXTRA_FRAMES = 12_000
_lock = threading.RLock()


@contextmanager
def deep_recursion(kernel: str) -> Iterator[None]:
    """Raise Python's recursion limit for a while. The limit is global, so threads take turns."""
    with _lock:
        before = sys.getrecursionlimit()
        sys.setrecursionlimit(before + _EXTRA_FRAMES)
        try:
            yield
        except RecursionError:
            raise CompileError(
                f"kernel '{kernel}' is nested too deeply. The limits are {MAX_NESTING} levels in "
                f"one function and {MAX_CALL_DEPTH} calls in a chain."
            ) from None
        finally:
            sys.setrecursionlimit(before)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)

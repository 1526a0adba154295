"""Files that exist only in memory, so that compiling and loading need no disk."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

_CLOSE_ON_EXEC = 1


@contextmanager
def memory_file(contents: bytes) -> Iterator[int]:
    """The descriptor of a new file with these contents."""
    # Not `os.memfd_create`, which conda's Python is built without.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"ripstop", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "wb") as file:
        file.write(contents)
        file.flush()
        yield descriptor

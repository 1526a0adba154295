"""How a launch learns that an argument belongs to another library.

Whatever packs such an argument calls `lend`, and the launch then calls `collect`. A launch with no
such argument pays only for seeing that `pending` is empty.
"""

from __future__ import annotations

import threading
from typing import Any, NamedTuple


class Loan(NamedTuple):
    """Memory that `owner` keeps alive, and the handle of the CUDA stream that it is used on.

    If `owner.owner_stream` is a function, a graph calls it for the handle at each replay.
    """

    owner: Any
    stream: int | None


pending: dict[int, list[Loan]] = {}
"""The loans to the launch that each thread is packing."""


def lend(owner: Any, stream: int | None = None) -> None:
    """Have this thread's launch keep `owner` alive, and take its turn in the order of `stream`."""
    pending.setdefault(threading.get_ident(), []).append(Loan(owner, stream))


def collect() -> list[Loan]:
    """What this thread has been lent since it last asked."""
    return pending.pop(threading.get_ident(), [])

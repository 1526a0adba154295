"""The list of Warp's public modules and names."""

from __future__ import annotations

import functools
import os


@functools.cache
def public_names() -> dict[str, frozenset[str]]:
    """The names in each of Warp's public modules. `warp` is "", and `warp.utils` is "utils"."""
    modules: dict[str, list[str]] = {}
    with open(os.path.join(os.path.dirname(__file__), "warp_names.txt"), encoding="utf-8") as file:
        for line in map(str.strip, file):
            if line.startswith("["):
                names = modules[line[1:-1].partition(".")[2]] = []
            elif line and not line.startswith("#"):
                names += line.split()
    return {module: frozenset(names) for module, names in modules.items()}


def join(*parts: str) -> str:
    """A dotted name, in which a part may be empty."""
    return ".".join(filter(None, parts))

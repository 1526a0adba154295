"""Writes docs/compatibility.md from the list of Warp's names and tools/differences.md.

Run it with `python tools/compatibility.py` after adding a name or a difference.
"""

import importlib
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

import ripstop
from ripstop.base.version import WARP_API_VERSION
from ripstop.compat.names import join, public_names
from ripstop.compat.unsupported import Unsupported

TOOLS = Path(__file__).resolve().parent
PAGE = TOOLS.parent / "docs" / "compatibility.md"

INTRODUCTION = f"""\
<!-- Written by tools/compatibility.py. Edit tools/differences.md, then run that script. -->

# Compatibility with Warp

Ripstop follows the public Python API of NVIDIA Warp {WARP_API_VERSION}.
Write `import ripstop as wp`, or run an unchanged program with [`ripstop run`](cli.md).

A name that Ripstop lacks can still be imported, subclassed, subscripted, and used in an annotation
or as a decorator, so it breaks no import and no other kernel. Its first real use raises a
`ripstop.Error` that is also a `NotImplementedError`; in a kernel that is a `CompileError` at the
first launch. It follows that `hasattr` is true of every name on this page.
"""

# The top level is too long to read as one list. A name goes in the first group that it matches.
GROUPS = {
    "Tiles": r"tile|untile|launch_tiled",
    "Geometry": r"(?i:mesh|bvh|hash_?grid)|intersect_|closest_point|is_cubql",
    "Volumes and textures": r"(?i:volume|texture)|GLTexture|RegisteredGL",
    "Gradients": r"Tape|adjoint|JetSpace|func_grad|func_replay|grad$",
    "Other libraries": r".*(?i:jax|torch|paddle|dlpack|numpy|fabric)",
    "Value types": r"(vec|mat)\d|(u?int|b?float)\d|(bool|handle)$"
    r"|(quat|transform|spatial_vector|spatial_matrix)[hfd]?$",
    "Classes and constants": r"[A-Z]",
    "Functions and the rest": r"",
}


def is_supported(path: str, name: str) -> bool:
    """Whether Ripstop has its own `warp.<path>.<name>`."""
    module = importlib.import_module(join(ripstop.__name__, path))
    return not isinstance(getattr(module, name), Unsupported)


def section(title: str, path: str, names: Iterable[str]) -> str:
    """A heading, then the names that are supported and those that are not."""
    lists: dict[str, list[str]] = {"Supported": [], "Not supported": []}
    for name in sorted(names, key=lambda name: (name.lower(), name)):
        lists["Supported" if is_supported(path, name) else "Not supported"].append(f"`{name}`")
    parts = [f"**{label}:** {' '.join(found)}" for label, found in lists.items() if found]
    return "\n\n".join([f"### {title}", *(textwrap.fill(part, 100) for part in parts)])


def page() -> str:
    """The text of the page."""
    modules = {path: names for path, names in public_names().items() if names}
    top = modules.pop("")
    count = sum(is_supported("", name) for name in top)
    parts = [INTRODUCTION, (TOOLS / "differences.md").read_text(encoding="utf-8"), "## Names"]
    parts.append(
        f"{count} of the {len(top)} names in `warp` itself are supported. "
        "[settings.md](settings.md) covers `warp.config`."
    )
    for title, pattern in GROUPS.items():
        matched = {name for name in top if re.match(pattern, name)}
        parts.append(section(f"`warp`: {title.lower()}", "", matched))
        top -= matched
    del modules["config"]
    parts += [section(f"`warp.{path}`", path, names) for path, names in modules.items()]
    return "\n\n".join(part.strip() for part in parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

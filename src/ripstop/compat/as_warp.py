"""Making `import warp` give Ripstop."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from ripstop.base.errors import Error, also
from ripstop.base.version import WARP_API_VERSION
from ripstop.compat.lookup import is_module

SHIM_FOLDER = os.path.join(os.path.dirname(__file__), "shim")
"""With this folder on its path, a new process gets Ripstop from `import warp`."""


class _WarpModules:
    """The first stop of `import`, which answers for `warp` and all that is under it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != "warp":
            return None
        if is_module(rest):
            origin = None if rest else sys.modules["ripstop"].__file__
            return ModuleSpec(name, self, origin=origin, is_package=True)  # type: ignore[arg-type]
        if any(other.find_spec(name, path) for other in sys.meta_path if other is not self):
            raise ModuleNotFoundError(f"Ripstop has no module named '{name}'", name=name)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        ours = importlib.import_module("ripstop" + name.removeprefix("warp"))
        if name != "warp":
            sys.modules[name] = ours
            return
        # `warp` is a copy of `ripstop`, since its version number has to differ.
        own = {key: vars(module)[key] for key in ("__spec__", "__loader__", "__path__")}
        vars(module).update(vars(ours), **own, __version__=WARP_API_VERSION)


_FINDER = _WarpModules()


def install_as_warp() -> None:
    """Make `import warp` and its submodules give Ripstop, for the rest of the process.

    Raises if another `warp` was imported first, since the two cannot share types or arrays.
    """
    present = sys.modules.get("warp")
    if present is not None and getattr(present, "__loader__", None) is not _FINDER:
        raise also(Error, ImportError)(
            f"Warp was already imported, from {getattr(present, '__file__', 'an unknown file')}. "
            "Call ripstop.install_as_warp() before anything imports warp, or start the program "
            "with `ripstop run`."
        )
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)

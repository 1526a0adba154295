"""What `import warp` finds in the child processes of a program under `ripstop run`."""

import importlib
import sys

from ripstop.compat.as_warp import install_as_warp

del sys.modules["warp"]
install_as_warp()
importlib.import_module("warp")

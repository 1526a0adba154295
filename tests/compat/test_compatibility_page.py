import re
import runpy
from pathlib import Path

from ripstop.compat.names import public_names

TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools/compatibility.py"))


def test_the_page_is_current():
    current = TOOL["PAGE"].read_text(encoding="utf-8") == TOOL["page"]()
    assert current, "docs/compatibility.md is stale: run `python tools/compatibility.py`"


def test_the_page_sorts_every_name():
    names = {"Supported": set(), "Not supported": set()}
    for label, text in re.findall(r"\*\*(Supported|Not supported):\*\*([^*#]*)", TOOL["page"]()):
        names[label].update(re.findall(r"`(\w+)`", text))
    assert {"kernel", "tid", "type_is_float"} <= names["Supported"]
    assert {"OpenGLRenderer", "fabricarray"} <= names["Not supported"]
    listed = [found for path, found in public_names().items() if path != "config"]
    assert names["Supported"] | names["Not supported"] == set().union(*listed)

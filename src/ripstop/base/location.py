"""Places in the user's source, and how messages show them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, eq=False, slots=True)
class Source:
    """The text of one decorated function, and where it stands in its file."""

    name: str
    path: str
    first_line: int
    lines: tuple[str, ...]


class Loc(NamedTuple):
    """A span on one line of a function, with the chain of calls that led there.

    `row` counts from the function's first line, so that cached code survives edits above it.
    Columns are UTF-8 byte offsets, as in Python's `ast`.
    """

    source: Source
    row: int
    start: int
    end: int
    caller: Loc | None = None

    def __str__(self) -> str:
        return f"{self.source.path}:{self.source.first_line + self.row}"


def called_from(loc: Loc | None, site: Loc | None) -> Loc | None:
    """`loc` as seen through a call at `site`. Library code has no location of its own."""
    if loc is None or site is None:
        return loc or site
    return Loc(loc.source, loc.row, loc.start, loc.end, called_from(loc.caller, site))


def show(loc: Loc | None) -> str:
    """The source line with the spot marked, then each call that led to it."""
    blocks: list[str] = []
    while loc is not None:
        line = loc.source.lines[loc.row].rstrip().encode()
        before = line[: loc.start].decode(errors="replace").lstrip()
        marked = line[loc.start : loc.end].decode(errors="replace")
        blocks.append(
            f"  {'called from ' if blocks else ''}{loc}, in {loc.source.name}\n"
            f"    {line.decode().lstrip().replace(chr(9), ' ')}\n"
            f"    {' ' * len(before)}{'^' * max(len(marked), 1)}"
        )
        loc = loc.caller
    return "\n".join(blocks)


def explain(headline: str, loc: Loc | None, remedy: str = "") -> str:
    """A whole message: what happened, where, and what to do about it."""
    return "\n".join(part for part in (headline, show(loc), remedy) if part)

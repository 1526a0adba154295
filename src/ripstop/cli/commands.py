"""The commands and their options."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from ripstop.base.version import __version__
from ripstop.compat.diagnostics import cache_summary, print_diagnostics
from ripstop.toolchain import cache

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cache_app = typer.Typer(no_args_is_help=True, help="List or clear the compiled kernels on disk.")
app.add_typer(cache_app, name="cache")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"ripstop {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Python kernels for every CPU core and for CUDA that never fail silently."""


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The picture to write.")] = Path(
        "ripstop-demo.png"
    ),
) -> None:
    """Simulate a vortex street on the best device, draw it, and print the speed."""
    from ripstop.cli.demo import command

    try:
        kind = command.check_output(out)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--out") from None
    command.demo(out, kind)


@app.command(context_settings={"ignore_unknown_options": True})
def run(args: list[str]) -> None:
    """Run a script, or -m MODULE, with `import warp` giving Ripstop."""
    from ripstop.cli.run import run

    run(args)


@app.command()
def info() -> None:
    """Show the devices, compilers and cache, and how to get whatever is missing."""
    print_diagnostics()


@cache_app.command("list")
def list_cache() -> None:
    """List the entries, oldest first."""
    for path, status in sorted(cache.entries(), key=lambda entry: entry[1].st_mtime):
        written = time.strftime("%Y-%m-%d %H:%M", time.localtime(status.st_mtime))
        print(f"{os.path.basename(path)[:16]}  {written}  {status.st_size:>11,} bytes")
    print(cache_summary())


@cache_app.command("clear")
def clear_cache() -> None:
    """Delete every entry. Other files in the folder are left alone."""
    removed = cache.trim(0)
    print(f"Removed {removed} {'entry' if removed == 1 else 'entries'} from {cache.folder()}")

"""The `ripstop` command."""

import sys

from ripstop.base.errors import Error


def main() -> None:
    """Run the command that `sys.argv` names."""
    # `run` passes its arguments on untouched, and should not wait for typer and rich to load.
    if sys.argv[1:2] == ["run"]:
        from ripstop.cli.run import run

        run(sys.argv[2:])
        return

    from ripstop.cli.commands import app

    try:
        app(prog_name="ripstop")
    except (Error, MemoryError, OSError) as error:
        sys.exit(f"ripstop: {error}")

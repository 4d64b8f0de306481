"""`dtypegate mirror`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from dtypegate.cli import options


@options.takes(options.HEADER, options.LOADING, options.OUTPUT)
def mirror(
    target: Annotated[
        str | None,
        typer.Argument(metavar="[TARGET]", help="pkg.mod:Name, or pkg.mod for all its enums."),
    ] = None,
    numba: Annotated[
        bool, typer.Option("--numba", help="Print code that registers the type with Numba instead.")
    ] = False,
    **given: Any,
) -> None:
    """Print a plain IntEnum copy of a type, or of an enum in a header."""
    import sys
    from pathlib import Path

    from dtypegate.cli import destination
    from dtypegate.commands.mirror.command import is_earlier_fix, write_fix
    from dtypegate.config.gather import gather_settings
    from dtypegate.files import write_atomically
    from dtypegate.model.spec import SubjectSpec

    header = {key: value for key in options.HEADER if (value := given[key])}
    source = SubjectSpec.from_json({"target": target or "", **header})
    settings = gather_settings(**{key: given[key] for key in options.LOADING})
    output = given["output"]
    if output:
        destination.reserve(output, [source], is_code=output.endswith(".py"))
    program = write_fix(source, settings, numba=numba, output=output)
    if output and is_earlier_fix(output, program, source):
        write_atomically(Path(output), program)
    elif output:
        destination.write(output, program)
    else:
        sys.stdout.buffer.write(program.encode())

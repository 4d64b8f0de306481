"""`dtypegate mirror`."""

from __future__ import annotations

from typing import Annotated

import typer

from dtypegate.cli import options


def mirror(
    target: Annotated[
        str | None,
        typer.Argument(metavar="[TARGET]", help="pkg.mod:Name, or pkg.mod for all its enums."),
    ] = None,
    header: options.Header = None,
    enum: options.Enum = None,
    include: options.Include = None,
    define: options.Define = None,
    strip_prefix: options.StripPrefix = None,
    numba: Annotated[
        bool, typer.Option("--numba", help="Print the lines that register it with Numba instead.")
    ] = False,
    config: options.Config = None,
    path: options.Paths = None,
    python: options.Python = None,
    timeout: options.Timeout = None,
    output: options.Output = None,
) -> None:
    """Print a plain IntEnum twin of a type or of a header's enum."""
    import sys
    from pathlib import Path

    from dtypegate.commands.mirror.command import write_fix
    from dtypegate.config.gather import gather_settings
    from dtypegate.files import require_writable, write_atomically
    from dtypegate.model.spec import SubjectSpec

    source = SubjectSpec(
        target=target or "",
        header=tuple(header or ()),
        enum=enum,
        include=tuple(include or ()),
        define=tuple(define or ()),
        strip_prefix=tuple(strip_prefix or ()),
    )
    settings = gather_settings(config=config, path=path, python=python, timeout=timeout)
    if output:
        require_writable(Path(output))
    program = write_fix(source, settings, numba=numba, output=output)
    if output:
        write_atomically(Path(output), program)
    else:
        sys.stdout.buffer.write(program.encode())

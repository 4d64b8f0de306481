"""Options that commands share. None means "not given", so that the config's value holds."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Argument, Option


def _option(flags: str, metavar: str | None, help: str) -> Any:
    return Option(*flags.split(), metavar=metavar, help=help, show_default=False)


Targets = Annotated[
    list[str] | None,
    Argument(
        metavar="[TARGET]...",
        help="pkg.mod:Name for one type or function, pkg.mod for every enum in a module. "
        "Default: the config's subjects.",
        show_default=False,
    ),
]
Old = Annotated[str, Argument(metavar="OLD", help="name==1.2, git:REF, a folder or python:PATH.")]
New = Annotated[str, Argument(metavar="NEW", help="As for OLD.")]
With = Annotated[
    list[str] | None, _option("--with", "REQ", "Add a package to every source. Repeats.")
]
Config = Annotated[
    str | None, _option("--config", "FILE", "Read [tool.dtypegate] here, not in pyproject.toml.")
]
Profile = Annotated[
    str | None, _option("--profile", "NAME", "A shipped config; `dtypegate list` names them.")
]
Suites = Annotated[list[str] | None, _option("--suite", "NAME", "Run only this suite. Repeats.")]
Paths = Annotated[list[str] | None, _option("--path", "DIR", "Make a folder importable. Repeats.")]
Python = Annotated[str | None, _option("--python", "PATH", "Run subjects in this interpreter.")]
Timeout = Annotated[
    float | None, _option("--timeout", "SECONDS", "Limit for a check or an import. Default: 120.")
]
Device = Annotated[str | None, _option("--device", "cpu|cuda", "Where quantizers run.")]
Jobs = Annotated[int | None, _option("--jobs -j", "N", "Worker processes. Default: one a core.")]
Strict = Annotated[bool, _option("--strict", None, "Count a warning as a failure.")]
Format = Annotated[
    str | None, _option("--format", "FORMAT", "text, json, junit, github, markdown or html.")
]
Output = Annotated[str | None, _option("--output -o", "FILE", "Write to this file.")]

Mirror = Annotated[str | None, _option("--mirror", "TARGET", "The type that it must agree with.")]
Header = Annotated[list[str] | None, _option("--header", "FILE", "A C or C++ header. Repeats.")]
Enum = Annotated[str | None, _option("--enum", "NAME", "The enum's name in the header.")]
Include = Annotated[list[str] | None, _option("-I --include", "DIR", "Include folder. Repeats.")]
Define = Annotated[list[str] | None, _option("-D --define", "NAME[=VALUE]", "Macro. Repeats.")]
StripPrefix = Annotated[
    list[str] | None, _option("--strip-prefix", "PREFIX", "Ignore this prefix of names. Repeats.")
]
Subset = Annotated[bool, _option("--subset", None, "Let the Python side omit members.")]

Recipe = Annotated[
    str | None,
    _option(
        "--recipe", "RECIPE", "Check a quantize function, as in mxfp8:scale_rule=floor, or auto."
    ),
]
Dequantize = Annotated[str | None, _option("--dequantize", "TARGET", "Its dequantize function.")]

Stmt = Annotated[list[str] | None, _option("--stmt", "CODE", "A statement to measure. Repeats.")]
Setup = Annotated[
    list[str] | None, _option("--setup", "CODE", "Run once before each statement. Repeats.")
]
Threshold = Annotated[
    list[str] | None,
    _option("--threshold", "[OPERATION=]PERCENT", "The slowdown that fails. Repeats. Default: 5."),
]
Method = Annotated[
    str | None, _option("--method", "time|instructions", "What to measure. Default: time.")
]

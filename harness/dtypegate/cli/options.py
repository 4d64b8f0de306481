"""The options that commands share, in groups. Each name is a config key.

A command that takes a group gets its options in `**given`, as `gather_settings` takes them. None
means "not given", so that the config's value holds.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

Command = TypeVar("Command", bound=Callable[..., None])
Group = Mapping[str, Any]


def takes(*groups: Group) -> Callable[[Command], Command]:
    """Add the groups' options to the signature from which typer builds a command."""

    def extend(command: Command) -> Command:
        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [each for each in own if each.kind is not each.VAR_KEYWORD]
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
            for group in groups
            for name, option in group.items()
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return extend


def option(flags: str, metavar: str | None, help: str) -> Any:
    return Option(*flags.split(), metavar=metavar, help=help, show_default=False)


def _one(flags: str, metavar: str | None, help: str, type: Any = str) -> Any:
    return Annotated[type | None, option(flags, metavar, help)]


def _many(flags: str, metavar: str, help: str, default: str = "") -> Any:
    return _one(flags, metavar, f"{help} Repeats. {default}".strip(), list[str])


Targets = Annotated[
    list[str] | None,
    Argument(
        metavar="[TARGET]...",
        help="pkg.mod:Name for one type or function, pkg for the dtypes and enums in it, "
        "FILE:Name for an enum that is read and not imported, "
        "or a checkpoint: a folder, a .safetensors file or hf:org/name. "
        "Default: the config's subjects.",
        show_default=False,
    ),
]
Old = Annotated[str, Argument(metavar="OLD", help="name==1.2, git:REF, a folder or python:PATH.")]
New = Annotated[str, Argument(metavar="NEW", help="As for OLD.")]

WITH = {"with_": _many("--with", "REQ", "Also install this package with each version.")}
SUITES = {"suites": _many("--suite", "NAME", "Run only this suite.")}
STRICT = {"strict": _one("--strict", None, "Count a warning as a failure.", bool)}
FORMAT = {"format": _one("--format", "FORMAT", "text, json, junit, github, markdown or html.")}
OUTPUT = {"output": _one("--output -o", "FILE", "Write to this file.")}
REPORT = STRICT | FORMAT | OUTPUT

#: For every command that takes targets or a profile.
SUBJECT = {
    "profile": _one("--profile", "NAME", "A ready-made config. `dtypegate list` names them."),
    "recipe": _one(
        "--recipe", "RECIPE", "Pin a quantizer's bytes, as in mxfp8:scale_rule=floor, or auto."
    ),
    "op": _one("--op", "OP", "What a kernel computes, as in rmsnorm or masked+silu-mul."),
    "recipe_b": _one("--recipe-b", "RECIPE", "How a GEMM's second operand is stored."),
}
HEADER = {
    "header": _many("--header", "FILE", "A C or C++ header, or a .proto file."),
    "enum": _one("--enum", "NAME", "The enum's name in the header."),
    "include": _many("-I --include", "DIR", "A folder to search for included headers."),
    "define": _many("-D --define", "NAME[=VALUE]", "A macro to define when reading headers."),
    "strip_prefix": _many("--strip-prefix", "PREFIX", "Ignore this prefix of member names."),
}
#: For every command that checks a subject, and does not only time it.
CHECKED_SUBJECT = {
    **SUBJECT,
    "match": _one(
        "--match", "values|bytes", "Check values or exact bytes. Default: bytes with --recipe."
    ),
    "array": _one("--array", "torch|numpy|jax|mlx", "A quantizer's input. Default: torch."),
    "tolerance": _one("--tolerance", "ERROR", "Relative error allowed before rounding.", float),
    "dequantize": _one("--dequantize", "TARGET", "The function that decodes its results."),
    "base": _one("--base", "CHECKPOINT", "The original weights, to compare a checkpoint with."),
    "values": _many("--value", "EXPR", 'Also check this value of the type, as in "int8()".'),
    "mirror": _one("--mirror", "TARGET", "A Python type that must have the same members."),
    **HEADER,
    "subset": _one("--subset", None, "Let the target omit any member.", bool),
    "omit": _many("--omit", "NAME", "A member that the target omits on purpose."),
    "ignore_case": _one("--ignore-case", None, "Ignore the case of member names.", bool),
    "must_pair": _many("--must-pair", "NAME", "A type that must have a counterpart, or '*'."),
    "maps": _many(
        "--map", "TARGET", "A table, function or C++ switch that must cover all members."
    ),
    "unmapped": _many("--unmapped", "NAME", "A member that --map and --fact may leave out."),
    "facts": _many("--fact", "TABLE=C_EXPRESSION", "Compare a table with what C++ computes."),
}

#: For every command that starts a worker.
LOADING = {
    "config": _one("--config", "FILE", "Read [tool.dtypegate] here, not in pyproject.toml."),
    "path": _many("--path", "DIR", "Make a folder importable."),
    "python": _one("--python", "PATH", "Run subjects in this interpreter."),
    "timeout": _one(
        "--timeout", "SECONDS", "Limit for an import or a check's step. Default: 120.", float
    ),
}
RUNNING = {
    **LOADING,
    "device": _one("--device", "cpu|cuda", "Where quantizers run. Default: cpu."),
    "jobs": _one("--jobs -j", "N", "Worker processes. Default: one per core, up to 8.", int),
}

STATEMENTS = {
    "stmt": _many("--stmt", "CODE", "A statement to measure."),
    "setup": _many("--setup", "CODE", "Run once before each statement."),
}
OVERHEAD = {
    **STATEMENTS,
    "threshold": _many(
        "--threshold", "[OPERATION=]PERCENT", "The slowdown that fails.", "Default: 5."
    ),
    "method": _one("--method", "time|instructions", "What to measure. Default: time."),
}

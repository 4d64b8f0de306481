"""`dtypegate mirror`: validate the options, read the enum, and generate the program."""

from __future__ import annotations

from contextlib import closing, suppress
from pathlib import Path

from dtypegate.commands.mirror.registration import registration_module
from dtypegate.commands.mirror.twin import twin_module
from dtypegate.config.settings import Settings
from dtypegate.engine.pool import Pool
from dtypegate.engine.runner import interpreter_for
from dtypegate.headers import read_enum
from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.target import Target, is_identifier
from dtypegate.worker.originals import Original, describe_originals
from dtypegate.worker.subjects.references import locate

_PLACEHOLDER = "your_module"


def write_fix(source: SubjectSpec, settings: Settings, *, numba: bool, output: str | None) -> str:
    """The program's text. `source` has a target or a header.

    `output` is used only for the module's name in the suggested config.
    """
    if bool(source.target) == bool(source.header) or len(source.header) != bool(source.enum):
        raise UsageError("name one thing to mirror: a TARGET, or --header FILE with --enum NAME.")
    if (source.include or source.define) and not source.header:
        raise UsageError("-I and -D are for a header. Leave them out with a TARGET.")
    if numba and (source.header or source.strip_prefix):
        raise UsageError(
            "--numba registers a Python type as it is, so it takes only a TARGET. "
            "A twin needs no registering."
        )
    originals = [_from_header(source)] if source.header else _from_target(source.target, settings)
    if numba:
        return registration_module(originals, source.target)
    return twin_module(originals, source, _module_name(output))


def is_earlier_fix(output: str, program: str, source: SubjectSpec) -> bool:
    """Whether `output` holds an earlier output of `mirror`.

    Such a file may be replaced even though the run read it, since a package imports its own twin.
    """
    path = Path(output)
    if not path.is_file() or _module_name(str(path.resolve())) == source.target.partition(":")[0]:
        return False
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline().rstrip() == program.partition("\n")[0]
    return False


def _from_header(source: SubjectSpec) -> Original:
    assert source.header and source.enum
    folders = [locate(folder) for folder in source.include]
    enum = read_enum(
        locate(source.header[0]), source.enum, include_dirs=folders, defines=source.define
    )
    return Original(source.enum.rpartition("::")[2].strip(), dict(enum.members))


def _from_target(target: str, settings: Settings) -> list[Original]:
    if Target.parse(target).arguments is not None:
        raise UsageError(f"{target} is a call. Name an enum as pkg.mod:Name.")
    spec = SubjectSpec(target=target)
    with closing(Pool(interpreter_for(settings), settings.timeout)) as pool:
        pool.add(spec)
        doing = f"reading the members of {target}"
        found = pool.ask(doing, describe_originals, spec=spec.to_json())
    return [Original(**each) for each in found]


def _module_name(output: str | None) -> str:
    """The name by which the current folder would import the output."""
    if not output:
        return _PLACEHOLDER
    path = Path(output).absolute().with_suffix("")
    parts = [path.name]
    for folder in path.parents:
        if not (folder / "__init__.py").is_file():
            break
        parts.insert(0, folder.name)
    return ".".join(parts) if all(map(is_identifier, parts)) else _PLACEHOLDER

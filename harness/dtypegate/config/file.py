"""Finding and reading a config file."""

from __future__ import annotations

import dataclasses
import os
import re
from pathlib import Path
from typing import Any

from dtypegate.config.settings import Settings
from dtypegate.config.tables import read_table
from dtypegate.files import read_text
from dtypegate.model import limits
from dtypegate.model.errors import UsageError
from dtypegate.model.file_target import FileTarget, named_targets
from dtypegate.model.spec import PACKAGE_PATH, SubjectSpec
from dtypegate.model.wording import clip
from dtypegate.registry import registry


def nearest_pyproject() -> Path | None:
    """In the current folder, or the nearest one above it."""
    here = Path.cwd()
    candidates = (folder / "pyproject.toml" for folder in (here, *here.parents))
    return next((each for each in candidates if each.is_file()), None)


def read_config(file: Path, *, required: bool) -> dict[str, Any]:
    """The file's values by `Settings` field, with every path made absolute."""
    import tomllib

    text = read_text(file, "config", limits.CONFIG_BYTES)
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{file} is not valid TOML: {error}.{_quote(text, error)}") from None
    tools = document.get("tool")
    if not isinstance(tools, dict) or "dtypegate" not in tools:
        if required:
            raise UsageError(f"{file} has no [tool.dtypegate] table. `dtypegate init` writes one.")
        return {}
    values = read_table(tools["dtypegate"], Settings, f"{file}: tool.dtypegate")
    if "waivers" in values:
        home = str(file.absolute())
        values["waivers"] = tuple(dataclasses.replace(w, file=home) for w in values["waivers"])
    return with_absolute_paths(values, file.absolute().parent)


def _quote(text: str, error: Exception) -> str:
    """A sentence that quotes the offending line, escaped so that invisible characters show."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1].rstrip("\r") if place else ""
    return line and f" The line reads {clip(line, 100)!r}."


def with_absolute_paths(values: dict[str, Any], base: Path) -> dict[str, Any]:
    def absolute(path: str) -> str:
        if path.startswith(PACKAGE_PATH):
            return path
        return os.path.normpath(base / Path(_as_file_name(path)).expanduser())

    def placed(spec: SubjectSpec) -> SubjectSpec:
        for kind in registry().kinds.values():
            spec = kind.place(spec, base)
        header, include = (tuple(map(absolute, paths)) for paths in (spec.header, spec.include))
        targets = (FileTarget.parse(each, base) for each in named_targets(spec))
        files = {each.file: each.path for each in targets if each}
        return dataclasses.replace(spec, header=header, include=include, files=files)

    values = dict(values)
    if "subjects" in values:
        values["subjects"] = tuple(map(placed, values["subjects"]))
    if "path" in values:
        values["path"] = tuple(map(absolute, values["path"]))
    if "extras" in values:  # requirements, or paths of projects and wheels
        values["extras"] = tuple(
            absolute(each) if {"/", "."} & set(each) and os.path.exists(absolute(each)) else each  # noqa: PTH110
            for each in values["extras"]
        )
    if "output" in values:
        values["output"] = absolute(values["output"])
    # A bare name that is no folder here is a command, to be looked up on PATH.
    if "python" in values and (
        "/" in values["python"] or Path(absolute(values["python"])).is_dir()
    ):
        values["python"] = absolute(values["python"])
    return values


def _as_file_name(path: str) -> str:
    """The path in a form that can be opened, even if the locale cannot encode its characters."""
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        return os.fsdecode(path.encode(errors="surrogateescape"))
    return path

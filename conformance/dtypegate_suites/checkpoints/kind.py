"""Checkpoints as a kind of subject: which targets name one."""

from __future__ import annotations

import dataclasses
from os.path import expanduser, isdir
from pathlib import Path
from typing import Any

from dtypegate.authoring import SubjectKind, SubjectSpec

HUB = "hf:"
# Only safetensors are read. The rest are recognised in order to give a clear error.
_WEIGHT_FILES = (".safetensors", ".safetensors.index.json", ".gguf", ".bin", ".pt", ".pth")


def _names_one(target: str, folder: Path) -> bool:
    """Whether the target names a checkpoint. A valid module name does only if weights are there."""
    if target.startswith(HUB):
        return "/" in target.partition("(")[0]  # else it is a name in a module called hf
    path = folder / expanduser(target)  # noqa: PTH111
    is_folder = bool(target) and isdir(path)  # noqa: PTH112
    if not all(part.isidentifier() for part in target.split(".")):
        is_path = "/" in target or target.endswith(_WEIGHT_FILES)
        return is_folder or (is_path and ":" not in target and not target.endswith(".py"))
    if is_folder:
        return not (path / "__init__.py").exists() and any(path.glob("*.safetensors*"))
    return target.endswith(_WEIGHT_FILES) and path.is_file()


def _holds_weights(source: str) -> bool:
    path = Path(expanduser(source))  # noqa: PTH111
    if source and isdir(path):  # noqa: PTH112
        is_project = any((path / name).exists() for name in ("pyproject.toml", "setup.py"))
        return not is_project and any(path.glob("*.safetensors*"))
    return source.startswith(HUB) or source.endswith(_WEIGHT_FILES)


def _place(spec: SubjectSpec, folder: Path) -> SubjectSpec:
    def absolute(path: str) -> str:
        return path if path.startswith(HUB) else str(folder / expanduser(path))  # noqa: PTH111

    if not _names_one(spec.target, folder):
        return spec
    return dataclasses.replace(
        spec, name=spec.label, target=absolute(spec.target), base=spec.base and absolute(spec.base)
    )


def _load(spec: SubjectSpec) -> list[Any]:
    from dtypegate_suites.checkpoints.checkpoint import Checkpoint

    return [Checkpoint(spec)]


CHECKPOINT = SubjectKind(
    name="checkpoint",
    noun="a checkpoint",
    recognises=lambda spec: _names_one(spec.target, Path.cwd()),
    place=_place,
    load=_load,
    describe=lambda subject: {
        "member_count": len(subject.model.layers),
        "member_names": [*subject.model.layers, *subject.model.plain],
    },
    why_not="it needs a checkpoint, not {}",
    holds_data=_holds_weights,
)

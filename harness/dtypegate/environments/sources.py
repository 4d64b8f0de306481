"""What OLD, NEW and SOURCE may be."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.requirements import InvalidRequirement, Requirement

from dtypegate.environments import git
from dtypegate.model.errors import UsageError
from dtypegate.worker.interpreter import find_python

Kind = Literal["requirement", "git", "folder", "archive", "python", "snapshot"]

_ARCHIVES = (".whl", ".tar.gz", ".zip")
_FORMS = "a requirement such as name==1.2, git:REF, a folder, or python:PATH"


@dataclass(frozen=True)
class Source:
    #: What reports call it: the text that the user gave.
    label: str
    kind: Kind
    #: A requirement, a commit's full hash, or an absolute path.
    value: str


def parse_source(text: str) -> Source:
    """Parse OLD or NEW. An existing path wins over any other reading.

    A requirement must have a version, so that a mistyped folder name installs nothing.
    """
    if text and os.path.exists(path := os.path.expanduser(text)):  # noqa: PTH110, PTH111
        return _from_path(text, Path(path).absolute())
    scheme, _, rest = text.partition(":")
    if scheme == "git":
        return Source(text, "git", git.commit_of(rest))
    if scheme == "python":
        return Source(text, "python", find_python(os.path.expanduser(rest)))  # noqa: PTH111
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise UsageError(f"{text!r} is not a file or folder. A source is {_FORMS}.") from None
    if not requirement.specifier:
        raise UsageError(
            f"{text!r} is not a file or folder, and as a requirement it needs a version. "
            f"A source is {_FORMS}."
        )
    return Source(text, "requirement", str(requirement))


def _from_path(text: str, path: Path) -> Source:
    if (path / "pyvenv.cfg").is_file():
        return Source(text, "python", find_python(str(path)))
    if path.is_dir():
        return Source(text, "folder", str(path.resolve()))
    return Source(text, "archive" if path.name.endswith(_ARCHIVES) else "snapshot", str(path))

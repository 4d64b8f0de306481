"""The releases or commits that lie between two sources."""

from __future__ import annotations

import re
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from dtypegate.environments import git
from dtypegate.environments.sources import Source
from dtypegate.environments.uv import InstallError, uv
from dtypegate.model.errors import UsageError


def sources_between(old: Source, new: Source, python: str = sys.executable) -> list[Source]:
    """Oldest first, with both ends."""
    if old.kind == new.kind == "git":
        return commits_between(old, new)
    if old.kind == new.kind == "requirement":
        return releases_between(old, new, python)
    raise UsageError(
        f"nothing lies between {old.label} and {new.label}. Give two releases of one package, "
        "as in name==1.0 name==2.0, or two refs, as in git:v1.0 git:HEAD."
    )


def commits_between(old: Source, new: Source) -> list[Source]:
    """The commits along NEW's first parents, oldest first, with both ends."""
    top = git.repository()
    span = f"{old.value}..{new.value}"
    descendants = set(git.git(top, "rev-list", "--ancestry-path", span).split())
    if not descendants:
        raise UsageError(f"{old.label} is not an ancestor of {new.label}. Name the older first.")
    line = git.git(top, "rev-list", "--first-parent", "--reverse", span).split()[:-1]
    inner = [Source(f"git:{each[:12]}", "git", each) for each in line if each in descendants]
    return [old, *inner, new]


def releases_between(old: Source, new: Source, python: str = sys.executable) -> list[Source]:
    """The releases that this interpreter can use, oldest first, with both ends.

    Pre-releases and yanked releases count only as ends.
    """
    first, last = Requirement(old.value), Requirement(new.value)
    if canonicalize_name(first.name) != canonicalize_name(last.name):
        raise UsageError(f"{old.label} and {new.label} must be releases of one package.")
    version, end = version_of(old, python), version_of(new, python)
    if version >= end:
        raise UsageError(f"{old.label} is not older than {new.label}. Name the older one first.")
    inner = []
    while (following := _release_after(first.name, version, end, python)) not in (None, end):
        assert following is not None
        version = following
        if not version.is_prerelease:
            text = _pin(first, version)
            inner.append(Source(text, "requirement", text))
    return [old, *inner, new]


def _release_after(name: str, version: Version, end: Version, python: str) -> Version | None:
    """The next release after `version`. uv's resolver finds it, so the user's indexes apply."""
    wanted = f"{name}>={version.public},!={version.public},<={end.public}"
    try:
        return _resolve(wanted, python, "--resolution", "lowest")
    except InstallError as error:
        if error.unbuildable:
            return Version(error.unbuildable)
        if error.has_no_solution:
            return None
        raise InstallError(f"cannot list the releases of {name}:\n{error}") from None


def version_of(source: Source, python: str) -> Version:
    """The release that a requirement pins, or the newest that it allows today."""
    first, *others = Requirement(source.value).specifier
    if not others and first.operator == "==" and "*" not in first.version:
        return Version(first.version)
    try:
        return _resolve(source.value, python)
    except InstallError as error:
        raise InstallError(f"{source.label} does not install:\n{error}") from None


def pinned(source: Source, python: str) -> str:
    return _pin(Requirement(source.value), version_of(source, python))


def _pin(requirement: Requirement, version: Version) -> str:
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{requirement.name}{extras}=={version}"


def _resolve(requirement: str, python: str, *options: str) -> Version:
    with tempfile.TemporaryDirectory() as folder:
        (wanted := Path(folder, "requirements.in")).write_text(requirement)
        plain = ("--no-deps", "--no-header", "--no-annotate")
        answer = uv("pip", "compile", "--python", python, *plain, *options, wanted)
    if not (found := re.search(r"^[\w.-]+==([^\s;]+)", answer, re.MULTILINE)):
        raise InstallError(f"{requirement} selects nothing for this interpreter.")
    return Version(found[1])

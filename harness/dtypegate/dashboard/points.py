"""Where a source lies on a history's x axis, told without any local path."""

from __future__ import annotations

import hashlib
import itertools
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, canonicalize_version

from dtypegate.dashboard.project import Project
from dtypegate.environments import Source, git, parse_source, sources_between
from dtypegate.environments.between import version_of
from dtypegate.environments.digests import digest_of


@dataclass(frozen=True, kw_only=True)
class Point:
    kind: Literal["release", "commit", "local"]
    #: A commit's hash, or one made up to stand for the source.
    commit: str
    label: str
    #: The version of the package.
    release: str | None = None
    #: A commit's date; for anything else, when it was recorded.
    date: float = field(default_factory=time.time)
    #: A commit's number of ancestors, which orders those of one date.
    depth: int = 0
    #: A digest of a local source's files, which may change under the same name.
    content: str = ""


def parse_sources(texts: Sequence[str], python: str, *, between: bool) -> list[Source]:
    sources = [parse_source(text) for text in texts]
    if between and len(sources) > 1:
        spans = (sources_between(*ends, python) for ends in itertools.pairwise(sources))
        sources = list(itertools.chain.from_iterable(spans))
    return list({source.value: source for source in sources}.values())


def package_of(source: Source) -> str | None:
    is_release = source.kind == "requirement"
    return canonicalize_name(Requirement(source.value).name) if is_release else None


def fixed_point(source: Source, python: str) -> Point | None:
    """For a release or a commit, which can be placed before it is installed."""
    if source.kind == "requirement":
        version = version_of(source, python)
        commit = digest(f"{package_of(source)}=={canonicalize_version(version)}")
        return Point(kind="release", commit=commit, label=str(version), release=str(version))
    if source.kind == "git":
        top, commit = git.repository(), source.value
        date = git.git(top, "rev-list", "--max-count=1", "--timestamp", commit).split()[0]
        depth = git.git(top, "rev-list", "--count", commit)
        return Point(
            kind="commit", commit=commit, label=commit[:8], date=int(date), depth=int(depth)
        )
    return None


def local_point(source: Source, release: str | None, project: Project) -> Point:
    """For a folder, an archive or an interpreter that holds this release of the subjects."""
    path = Path(source.value)
    is_python = source.kind == "python"
    return Point(
        kind="local",
        commit=digest(f"{os.path.relpath(path, project.root)}\0{release}"),
        label=release or (path.parent.parent if is_python else path).name,
        release=release,
        content="" if is_python else digest(digest_of(path, ignoring=project.results)),
    )


def digest(text: str) -> str:
    """As long as a commit's hash."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:40]

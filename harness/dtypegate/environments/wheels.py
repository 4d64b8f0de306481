"""Building wheels of a project and of the local projects in its uv workspace and sources.

A wheel only names its dependencies, so a private one would otherwise be looked up on the index.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from dtypegate.environments import uv_config, workspaces
from dtypegate.environments.installed import Installation, distributions_in, name_of
from dtypegate.environments.uv import InstallError, uv
from dtypegate.model.errors import UsageError

#: Resolves a path that a file in the given folder names.
Locate = Callable[[Path, str], Path]
#: A local project or archive, or a table that uv understands.
Origin = Path | dict[str, Any]


def beside(folder: Path, path: str) -> Path:
    return (folder / path).resolve()


@dataclass
class Wheels:
    host: Installation
    #: Where built wheels go.
    folder: Path
    locate: Locate = beside
    #: By name, every local project and archive met so far.
    local: dict[str, Requirement] = field(default_factory=dict)
    #: By name, the dependencies that come from git, an address or a named index.
    remote: dict[str, dict[str, Any]] = field(default_factory=dict)
    _indexes: list[Any] = field(default_factory=list)
    _seen: set[tuple[Path, frozenset[str]]] = field(default_factory=set)
    _built: dict[Path, Path] = field(default_factory=dict)

    def add(self, path: Path, extras: frozenset[str] = frozenset()) -> Requirement:
        """Build a project, an sdist or a wheel, and the local projects that it depends on."""
        if path not in self._built:
            self._built[path] = path if path.suffix == ".whl" else self._build(path)
        wheel = self._built[path]
        try:
            name = parse_wheel_filename(wheel.name)[0]
        except ValueError as error:
            raise UsageError(f"{wheel} is not named as a wheel must be: {error}.") from None
        requirement = self.local[name] = Requirement(f"{name} @ {wheel.as_uri()}")
        if path.is_dir() and (path, extras) not in self._seen:
            self._seen.add((path, extras))
            self._add_dependencies(path, wheel, extras)
        return requirement

    def as_project(self) -> dict[str, Any]:
        """A `pyproject.toml` that depends on `remote`: uv takes sources in no other form."""
        project = {"name": "dtypegate-sources", "version": "0", "dependencies": list(self.remote)}
        settings = {"sources": self.remote, "index": uv_config.distinct(self._indexes)}
        return {"project": project, "tool": {"uv": {**settings, "workspace": {}}}}

    def _add_dependencies(self, project: Path, wheel: Path, extras: frozenset[str]) -> None:
        declared = list(_origins(project, self.locate))
        for distribution in distributions_in([str(wheel)]).values():
            for needed in self.host.requirements(distribution, extras):
                name = name_of(needed)
                fitting = (o for n, when, o in declared if n == name and self._holds(when, extras))
                if isinstance(origin := next(fitting, None), Path):
                    if not origin.exists():
                        raise InstallError(f"it takes {name} from {origin}, which is not there.")
                    self.add(origin, frozenset(needed.extras))
                elif origin:
                    self.remote[name] = origin
                    self._indexes += _index_named(origin.get("index"), project)

    def _holds(self, when: dict[str, Any], extras: frozenset[str]) -> bool:
        if "group" in when or ("extra" in when and when["extra"] not in extras):
            return False
        try:
            return "marker" not in when or Marker(str(when["marker"])).evaluate(self.host.facts)
        except InvalidMarker:
            raise InstallError(
                f"{when['marker']!r} in its sources is not a valid marker."
            ) from None

    def _build(self, project: Path) -> Path:
        """Build a wheel afresh: uv's own cache of a folder's wheel misses changes to modules."""
        out = Path(tempfile.mkdtemp(prefix="wheel-", dir=self.folder))
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            # By default setuptools builds inside the project, and later ships stale files from
            # there.
            config = Path(scratch, "setup.cfg")
            config.write_bytes(
                os.fsencode(f"[build]\nbuild_base={scratch}/b\n[egg_info]\negg_base={scratch}\n")
            )
            options = ("--wheel", "--python", self.host.executable, "--out-dir", out)
            variables = {"DIST_EXTRA_CONFIG": str(config), "PYTHONDONTWRITEBYTECODE": "1"}
            uv("build", *options, project, **variables)
        return next(out.glob("*.whl"))


def local_inputs(path: Path, locate: Locate) -> list[Path]:
    """`path`, and every local project or archive that it could come to depend on."""
    found = [path]
    for each in found:
        origins = (origin for *_, origin in _origins(each, locate)) if each.is_dir() else ()
        found += dict.fromkeys(o for o in origins if isinstance(o, Path) and o not in found)
    return found


def _origins(project: Path, locate: Locate) -> Iterator[tuple[str, dict[str, Any], Origin]]:
    """Each dependency with a declared source: its name, its entry and its origin.

    The entry holds the conditions. The first one whose conditions are met applies.
    """
    root = workspaces.root_of(project)
    members = workspaces.members(root) if root else {}
    overridden: set[str] = set()
    for folder in dict.fromkeys([project, root or project]):
        table = workspaces.uv_table(folder).get("sources", {})
        sources = {str(canonicalize_name(name)): entries for name, entries in table.items()}
        for name in sorted(sources.keys() - overridden):
            for entry in sources[name] if isinstance(sources[name], list) else [sources[name]]:
                if not isinstance(entry, dict):
                    raise InstallError(f"the source of {name} in {folder} must be a table.")
                if "workspace" in entry:  # a missing member must not come from the index
                    yield name, entry, members.get(name, (root or project) / f"<member {name}>")
                elif "path" in entry and "git" not in entry:
                    yield name, entry, locate(folder, str(entry["path"]))
                else:
                    yield name, entry, {k: entry[k] for k in entry.keys() - {"marker", "extra"}}
        overridden |= sources.keys()
    yield from ((name, {}, folder) for name, folder in members.items())


def _index_named(name: str | None, project: Path) -> list[dict[str, Any]]:
    return [
        {**uv_config.anchored(index, folder), "explicit": True, "default": False}
        for folder in (project, workspaces.root_of(project) or project)
        for index in workspaces.uv_table(folder).get("index", ())
        if name and index.get("name") == name
    ]

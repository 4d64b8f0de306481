"""What an interpreter has installed, read from outside it."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from dtypegate.environments.processes import run_tool
from dtypegate.model.errors import UsageError
from dtypegate.worker.interpreter import Interpreter
from dtypegate.worker.subjects.packages import built_from, intact_distributions

_QUERY_SCRIPT = """
import sys
sys.path[:] = filter(None, sys.path)  # without the current folder
import json, platform, site
sites = site.getsitepackages() + [site.getusersitepackages()]
print(json.dumps([platform.python_version(), [p for p in sys.path if p in sites], sys.path]))
"""


@dataclass(frozen=True)
class Installation:
    executable: str
    version: str
    #: Its `site-packages` folders.
    sites: tuple[str, ...]
    #: Its `sys.path`, with what `.pth` files add and without `PYTHONPATH`.
    path: tuple[str, ...]

    @functools.cached_property
    def distributions(self) -> dict[str, metadata.Distribution]:
        return distributions_in(self.sites)

    @property
    def facts(self) -> dict[str, str]:
        """Its values for the environment markers that may differ from this process's."""
        short = self.version.rpartition(".")[0]
        return {"python_full_version": self.version, "python_version": short}

    def requirements(
        self, distribution: metadata.Distribution, extras: Iterable[str] = ()
    ) -> Iterator[Requirement]:
        """What a distribution needs when it runs on this Python."""
        cases = [{**self.facts, "extra": extra} for extra in ("", *extras)]
        for text in distribution.requires or ():
            with suppress(InvalidRequirement):
                requirement = Requirement(text)
                if not requirement.marker or any(map(requirement.marker.evaluate, cases)):
                    yield requirement

    def closure(
        self, wanted: Iterable[Requirement], among: Mapping[str, metadata.Distribution]
    ) -> list[Requirement]:
        """`wanted` and its dependencies, followed through the distributions in `among`."""
        found = {str(each): each for each in wanted}
        waiting = list(found.values())
        while waiting:
            requirement = waiting.pop()
            if distribution := among.get(name_of(requirement)):
                for needed in self.requirements(distribution, requirement.extras):
                    if found.setdefault(str(needed), needed) is needed:
                        waiting.append(needed)
        return list(found.values())


def installation_of(executable: str) -> Installation:
    done = run_tool([executable, "-E", "-B", "-c", _QUERY_SCRIPT], os.environ)
    try:
        version, sites, path = json.loads(done.stdout.splitlines()[-1])
    except (ValueError, IndexError):
        raise UsageError(f"{executable} is not a working Python. Name another.") from None
    return Installation(executable, version, tuple(sites), tuple(path))


def added_paths(interpreter: Interpreter) -> list[Path]:
    """The folders that `PYTHONPATH` and editable installs make importable."""
    installation = installation_of(interpreter.executable)
    variable = os.environ.get("PYTHONPATH", "") if interpreter.inherit_path else ""
    paths = [*filter(None, variable.split(os.pathsep))]
    paths += [each for each in installation.path if each not in installation.sites]
    for distribution in metadata.distributions(path=list(installation.sites)):
        # It may use an import hook, not a path entry.
        if project := built_from(distribution, editable=True):
            source = Path(project, "src")
            paths.append(str(source) if source.is_dir() else project)
    return list(dict.fromkeys(Path(each).resolve() for each in paths))


def distributions_in(sites: Iterable[str]) -> dict[str, metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    for distribution in intact_distributions(path=list(sites)):
        found.setdefault(canonicalize_name(distribution.name), distribution)
    return found


def name_of(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def allows(requirement: Requirement, distribution: metadata.Distribution) -> bool:
    return not requirement.url and requirement.specifier.contains(
        distribution.version, prereleases=True
    )

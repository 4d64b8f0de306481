"""What an interpreter has installed, read from outside it."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from dtypegate.environments.processes import run_tool
from dtypegate.model.errors import UsageError

_QUESTION = """
import sys
sys.path[:] = filter(None, sys.path)  # without the current folder
import json, platform, site
sites = site.getsitepackages() + [site.getusersitepackages()]
print(json.dumps([platform.python_version(), [path for path in sys.path if path in sites]]))
"""


@dataclass(frozen=True)
class Installation:
    executable: str
    version: str
    #: Its `site-packages` folders.
    sites: tuple[str, ...]

    @functools.cached_property
    def distributions(self) -> dict[str, metadata.Distribution]:
        return distributions_in(self.sites)

    def requirements(
        self, distribution: metadata.Distribution, extras: Iterable[str] = ()
    ) -> Iterator[Requirement]:
        """What a distribution needs when it runs on this Python."""
        short = self.version.rpartition(".")[0]
        facts = {"python_full_version": self.version, "python_version": short}
        cases = [{**facts, "extra": extra} for extra in ("", *extras)]
        for text in distribution.requires or ():
            with suppress(InvalidRequirement):
                requirement = Requirement(text)
                if not requirement.marker or any(map(requirement.marker.evaluate, cases)):
                    yield requirement

    def closure(
        self, wanted: Iterable[Requirement], among: Mapping[str, metadata.Distribution]
    ) -> list[Requirement]:
        """`wanted`, and all that they need in turn as far as `among` can tell."""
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
    done = run_tool([executable, "-E", "-B", "-c", _QUESTION], os.environ)
    try:
        version, sites = json.loads(done.stdout.splitlines()[-1])
    except (ValueError, IndexError):
        raise UsageError(f"{executable} is not a working Python. Name another.") from None
    return Installation(executable, version, tuple(sites))


def distributions_in(sites: Iterable[str]) -> dict[str, metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    for distribution in metadata.distributions(path=list(sites)):
        if "Name" in (facts := distribution.metadata):  # a half-removed one has none
            found.setdefault(canonicalize_name(facts["Name"]), distribution)
    return found


def name_of(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def allows(requirement: Requirement, distribution: metadata.Distribution) -> bool:
    return not requirement.url and requirement.specifier.contains(
        distribution.version, prereleases=True
    )

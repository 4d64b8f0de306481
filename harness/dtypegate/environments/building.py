"""Building a cached virtual environment for a source."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement

from dtypegate.environments import cache, lending
from dtypegate.environments.digests import digest_of
from dtypegate.environments.folders import module_name
from dtypegate.environments.indexes import indexes
from dtypegate.environments.installed import Installation, allows, distributions_in, name_of
from dtypegate.environments.uv import InstallError, uv
from dtypegate.environments.wheels import Locate, Wheels, beside, local_inputs
from dtypegate.model.errors import UsageError
from dtypegate.worker.subjects.packages import outer_entries

#: Installed in every environment that we build, because checks use them.
_ALWAYS = ("hypothesis", "numpy")
_CONTENTS = "contents.json"
_BUILD_VARIABLES = re.compile(r"CC|CXX|(C|CPP|CXX|LD|NVCC_\w+_|RUST)FLAGS|(CMAKE|SKBUILD)_\w+")

#: A requirement, or the path of a project, a wheel or an sdist.
Installable = Requirement | Path


@dataclass(frozen=True)
class Built:
    executable: str
    #: The versions of the packages that were asked for.
    packages: dict[str, str]
    #: The top-level modules of the source's own package.
    modules: list[str]


def parse_extra(text: str) -> Installable:
    """Parse a value of `--with`. The settings have already made any path absolute."""
    if Path(text).is_absolute() and Path(text).exists():
        return Path(text).resolve()
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise UsageError(f"--with {text!r} is neither a requirement nor a path.") from None


def isolated(
    host: Installation,
    label: str,
    source: Installable,
    extras: Sequence[Installable],
    locate: Locate = beside,
) -> Built:
    """An environment with the source and the extras, which links the host's large packages.

    A host package whose version does not fit is installed instead.
    """

    def fill(wheels: Wheels, site: Path) -> tuple[list[str], list[str]]:
        wanted = [_as_requirement(source, wheels)]
        held = list(dict.fromkeys([name_of(wanted[0]), *wheels.local]))
        wanted += [_as_requirement(each, wheels) for each in extras]
        lent = lending.lendable(host) - {*held, *wheels.local}
        needs = [*wanted, *wheels.local.values(), *map(Requirement, _ALWAYS)]
        lent -= lending.unfit(host, lent, needs, {})
        while True:
            _install(wheels, needs, without=lent)
            own = distributions_in([str(site)])
            if not (unfit := lending.unfit(host, lent, needs, own)):
                break
            lent -= unfit
        linked, unlocated = lending.with_dependencies(host, lent, own)
        if unlocated:
            _install(wheels, [*needs, *unlocated], without=linked)
        lending.lend(host, linked, site)
        for each in wanted:  # verify that the installer gave the requested version
            found = own.get(name_of(each))
            if found and not each.url and not allows(each, found):
                raise InstallError(f"the installer gave {found.name} {found.version} for {each}.")
        return [*held, *map(name_of, wanted)], held

    return _cached(host, label, [source, *extras], fill, locate, has_source=True)


def layered(host: Installation, extras: Sequence[Installable]) -> Built:
    """All the packages of an existing interpreter, with the extras on top."""

    def fill(wheels: Wheels, site: Path) -> tuple[list[str], list[str]]:
        wanted = [_as_requirement(each, wheels) for each in extras]
        needs = [*wanted, *wheels.local.values()]
        kept = set(host.distributions)
        kept -= {
            name_of(each)
            for each in needs
            if name_of(each) in kept and not allows(each, host.distributions[name_of(each)])
        }
        _install(wheels, needs, without=kept)
        lines = [f"import site; site.addsitedir({each!a})\n" for each in host.sites]
        (site / "dtypegate-host.pth").write_text("".join(lines))
        return list(map(name_of, wanted)), []

    return _cached(host, ", ".join(map(str, extras)), extras, fill, beside, has_source=False)


def _cached(
    host: Installation,
    label: str,
    requested: Sequence[Installable],
    fill: Callable[[Wheels, Path], tuple[list[str], list[str]]],
    locate: Locate,
    *,
    has_source: bool,
) -> Built:
    """The cached environment, built first if it is missing.

    `fill` installs into it, and returns two lists of package names: those to report, and those that
    belong to the source.
    """

    def build(draft: Path) -> None:
        print(f"Installing {label}", file=sys.stderr, flush=True)
        uv("venv", "--relocatable", "--no-project", "--python", host.executable, draft)
        (site,) = draft.glob("lib/*/site-packages")
        wanted, held = fill(Wheels(host, draft, locate), site)
        present = distributions_in([str(site), *(() if has_source else host.sites)])
        if lost := [name for name in held if name not in present]:
            raise InstallError(f"no version of {lost[0]} applies to this interpreter.")
        entries = [entry for name in held for entry in outer_entries(present[name])]
        contents = {
            "packages": {name: present[name].version for name in wanted if name in present},
            "modules": sorted({name for top, *_ in entries if (name := module_name(top))}),
        }
        (draft / _CONTENTS).write_text(json.dumps(contents))

    # Links to the host's packages name their versions, so those are part of the key.
    present = sorted(each.name for site in host.sites for each in Path(site).glob("*-info"))
    key = [has_source, *(_key_of(each, locate) for each in requested)]
    whole_key = [key, host.executable, host.version, present, vars(indexes())]
    place = cache.entry("environments", whole_key, build)
    return Built(str(place / "bin" / "python"), **json.loads((place / _CONTENTS).read_text()))


def _key_of(wanted: Installable, locate: Locate) -> object:
    if isinstance(wanted, Requirement):
        return str(wanted)
    inputs = local_inputs(wanted, locate)
    digests = [(str(each), digest_of(each, ignoring=cache.folder())) for each in inputs]
    variables = {k: v for k, v in os.environ.items() if _BUILD_VARIABLES.fullmatch(k)}
    return [digests, sorted(variables.items())]


def _as_requirement(wanted: Installable, wheels: Wheels) -> Requirement:
    return wanted if isinstance(wanted, Requirement) else wheels.add(wanted)


def _install(wheels: Wheels, wanted: Sequence[Requirement], without: Collection[str]) -> None:
    if not (missing := [str(each) for each in wanted if name_of(each) not in without]):
        return
    draft = wheels.folder
    # Compile bytecode once here, rather than in several workers at the same time.
    options = ["--python", str(draft / "bin" / "python"), "--compile-bytecode"]
    if without:
        (excludes := draft / "lent.txt").write_text("\n".join(sorted(without)))
        options += ["--excludes", excludes.as_uri()]  # uv splits a plain path at its spaces
    if wheels.remote:
        (file := draft / "pyproject.toml").write_text(tomlkit.dumps(wheels.as_project()), "utf-8")
        options += ["--requirements", str(file)]
    uv("pip", "install", *options, "--", *missing)

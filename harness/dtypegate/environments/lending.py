"""Lending the host's large packages to an environment, and none of its others."""

from __future__ import annotations

import csv
from collections.abc import Collection, Iterable, Mapping
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from dtypegate.environments.installed import Installation, allows, name_of

LENDABLE = ("torch", "triton", "numba", "llvmlite", "numpy", "hypothesis")
# Numba refuses to import beside the wrong versions of these, whereas torch makes do.
_STRICT = {"numba": ("numpy", "llvmlite")}


def unfit(
    host: Installation,
    lent: Collection[str],
    wanted: Iterable[Requirement],
    own: Mapping[str, metadata.Distribution],
) -> set[str]:
    """Those of `lent` that do not suit what the environment has installed for itself."""
    names = {
        name_of(each)
        for each in host.closure(wanted, own)
        if name_of(each) in lent and not allows(each, host.distributions[name_of(each)])
    }
    for name in _STRICT.keys() & lent:
        for needed in host.requirements(host.distributions[name]):
            other = name_of(needed)
            if other in _STRICT[name] and other in own and not allows(needed, own[other]):
                names.add(name)
    return names


def lend(host: Installation, lent: Collection[str], own: Collection[str], site: Path) -> None:
    """Link the packages and their dependencies into `site`, but for those it has of its own."""
    spare = {name: each for name, each in host.distributions.items() if name not in own}
    for name in {name_of(each) for each in host.closure(map(Requirement, lent), spare)}:
        if name in spare:
            _link(spare[name], site)


def _link(distribution: metadata.Distribution, site: Path) -> None:
    home = Path(str(distribution.locate_file("")))
    for top, *rest in outer_entries(distribution):
        # Several distributions fill a namespace such as `cuda`, so each lends only its own part.
        is_namespace = top.isidentifier() and rest and not (home / top / "__init__.py").exists()
        link = Path(top, *rest) if is_namespace else Path(top)
        if (home / link).exists() and not (site / link).exists() and not (site / top).is_symlink():
            (site / link).parent.mkdir(exist_ok=True)
            (site / link).symlink_to(home / link)


def outer_entries(distribution: metadata.Distribution) -> set[tuple[str, ...]]:
    """The first two parts of each path that a distribution installed in `site-packages`."""
    rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
    entries = {tuple(row[0].split("/")[:2]) for row in rows if row}
    return {entry for entry in entries if entry[0] not in ("", "..", "__pycache__")}

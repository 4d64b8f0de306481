"""Linking the host's large packages into an environment, instead of installing them again."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from dtypegate.environments.installed import Installation, allows, name_of
from dtypegate.worker.subjects.packages import outer_entries

LENDABLE = ("torch", "triton", "numba", "llvmlite", "numpy", "hypothesis")
# Numba refuses to import with the wrong versions of these. torch has no such check.
_STRICT = {"numba": ("numpy", "llvmlite")}


def unfit(
    host: Installation,
    lent: Collection[str],
    wanted: Iterable[Requirement],
    own: Mapping[str, metadata.Distribution],
) -> set[str]:
    """The packages in `lent` whose versions conflict with what the environment requires."""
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


def lendable(host: Installation) -> set[str]:
    return {name for name in LENDABLE if _is_located(host.distributions.get(name))}


def _is_located(distribution: metadata.Distribution | None) -> bool:
    """Whether the distribution's files can be found, so that it can be linked."""
    if distribution is None:
        return False
    tops = {top for top, *_ in outer_entries(distribution) if not top.endswith("-info")}
    is_empty = not tops and bool(distribution.read_text("RECORD"))  # it only has dependencies
    return is_empty or any(Path(str(distribution.locate_file(top))).exists() for top in tops)


def with_dependencies(
    host: Installation, lent: Collection[str], own: Collection[str]
) -> tuple[set[str], list[Requirement]]:
    """Split the lent packages and their dependencies into those to link and those to install.

    Packages in `own`, which the environment already has, are left out.
    """
    spare = {name: each for name, each in host.distributions.items() if name not in own}
    needs = [each for each in host.closure(map(Requirement, lent), spare) if name_of(each) in spare]
    names = {name for name in set(map(name_of, needs)) if _is_located(spare[name])}
    return names, [each for each in needs if name_of(each) not in names]


def lend(host: Installation, names: Iterable[str], site: Path) -> None:
    for name in sorted(names):
        _link(host.distributions[name], site)


def _link(distribution: metadata.Distribution, site: Path) -> None:
    home = Path(str(distribution.locate_file("")))
    for top, *rest in outer_entries(distribution):
        # Several distributions fill a namespace such as `cuda`, so each lends only its own part.
        is_namespace = top.isidentifier() and rest and not (home / top / "__init__.py").exists()
        link = Path(top, *rest) if is_namespace else Path(top)
        if (home / link).exists() and not (site / link).exists() and not (site / top).is_symlink():
            (site / link).parent.mkdir(exist_ok=True)
            (site / link).symlink_to(home / link)

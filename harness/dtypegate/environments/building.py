"""Building a cached virtual environment for a source."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import parse_wheel_filename

from dtypegate.environments import cache, lending
from dtypegate.environments.folders import digest_of, module_name
from dtypegate.environments.installed import Installation, allows, distributions_in, name_of
from dtypegate.environments.uv import index_options, index_settings, uv
from dtypegate.model.errors import UsageError

#: Every environment that we build has these, for the checks that use them.
_ALWAYS = ("hypothesis", "numpy")
_CONTENTS = "contents.json"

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
    """A value of `--with`, in which the settings have made any path absolute."""
    if Path(text).is_absolute() and Path(text).exists():
        return Path(text).resolve()
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise UsageError(f"--with {text!r} is neither a requirement nor a path.") from None


def isolated(
    host: Installation, label: str, source: Installable, extras: Sequence[Installable]
) -> Built:
    """The source and the extras, with the host's large packages where those suit them."""
    lendable = [name for name in lending.LENDABLE if name in host.distributions]

    def fill(draft: Path, site: Path) -> list[Requirement]:
        wanted = [_as_requirement(host, each, draft) for each in (source, *extras)]
        lent = set(lendable) - {name_of(wanted[0])}
        needs = [*wanted, *map(Requirement, _ALWAYS)]
        lent -= lending.unfit(host, lent, needs, {})
        while True:
            _install(draft, needs, without=lent)
            own = distributions_in([str(site)])
            if not (unfit := lending.unfit(host, lent, needs, own)):
                break
            lent -= unfit
        lending.lend(host, lent, own, site)
        return wanted

    return _cached(host, label, [source, *extras], fill, has_source=True)


def layered(host: Installation, extras: Sequence[Installable]) -> Built:
    """All the packages of an existing interpreter, with the extras on top."""

    def fill(draft: Path, site: Path) -> list[Requirement]:
        wanted = [_as_requirement(host, each, draft) for each in extras]
        kept = set(host.distributions)
        kept -= {
            name_of(each)
            for each in wanted
            if name_of(each) in kept and not allows(each, host.distributions[name_of(each)])
        }
        _install(draft, wanted, without=kept)
        lines = [f"import site; site.addsitedir({each!a})\n" for each in host.sites]
        (site / "dtypegate-host.pth").write_text("".join(lines))
        return wanted

    return _cached(host, ", ".join(map(str, extras)), extras, fill, has_source=False)


def _cached(
    host: Installation,
    label: str,
    requested: Sequence[Installable],
    fill: Callable[[Path, Path], list[Requirement]],
    *,
    has_source: bool,
) -> Built:
    def build(draft: Path) -> None:
        print(f"Installing {label}", file=sys.stderr, flush=True)
        uv("venv", "--relocatable", "--no-project", "--python", host.executable, draft)
        (site,) = draft.glob("lib/*/site-packages")
        wanted = list(map(name_of, fill(draft, site)))
        present = distributions_in([str(site), *(() if has_source else host.sites)])
        entries = lending.outer_entries(present[wanted[0]]) if has_source else ()
        contents = {
            "packages": {name: present[name].version for name in wanted if name in present},
            "modules": sorted({name for top, *_ in entries if (name := module_name(top))}),
        }
        (draft / _CONTENTS).write_text(json.dumps(contents))

    # A link to a lent package names its version, so a change in the host needs a new entry.
    present = sorted(each.name for site in host.sites for each in Path(site).glob("*-info"))
    key = [has_source, *map(_key_of, requested)]
    whole_key = [key, host.executable, host.version, present, index_settings(), index_options()]
    place = cache.entry("environments", whole_key, build)
    return Built(str(place / "bin" / "python"), **json.loads((place / _CONTENTS).read_text()))


def _key_of(wanted: Installable) -> str:
    if isinstance(wanted, Requirement):
        return str(wanted)
    return f"{wanted} {digest_of(wanted, ignoring=cache.folder())}"


def _as_requirement(host: Installation, wanted: Installable, draft: Path) -> Requirement:
    if isinstance(wanted, Requirement):
        return wanted
    wheel = wanted if wanted.suffix == ".whl" else _build_wheel(host, wanted, draft)
    try:
        return Requirement(f"{parse_wheel_filename(wheel.name)[0]} @ {wheel.as_uri()}")
    except ValueError as error:
        raise UsageError(f"{wheel} is not named as a wheel must be: {error}.") from None


def _build_wheel(host: Installation, project: Path, draft: Path) -> Path:
    """Built by us, because uv's own cache of a folder's wheel overlooks changed modules."""
    out = Path(tempfile.mkdtemp(prefix="wheel-", dir=draft))
    with tempfile.TemporaryDirectory() as scratch:
        # Left to itself, setuptools writes into the project, and later ships what it finds there.
        config = Path(scratch, "setup.cfg")
        config.write_text(f"[build]\nbuild_base={scratch}/b\n[egg_info]\negg_base={scratch}\n")
        options = ("--wheel", "--python", host.executable, "--out-dir", str(out), *index_options())
        uv("build", *options, project, DIST_EXTRA_CONFIG=str(config))
    return next(out.glob("*.whl"))


def _install(draft: Path, wanted: Sequence[Requirement], without: Collection[str]) -> None:
    if not (missing := [str(each) for each in wanted if name_of(each) not in without]):
        return
    # Once here, rather than in several workers at the same time.
    options = ["--python", str(draft / "bin" / "python"), "--compile-bytecode", *index_options()]
    if without:
        (excludes := draft / "lent.txt").write_text("\n".join(sorted(without)))
        options += ["--excludes", excludes.as_uri()]  # uv splits a plain path at its spaces
    uv("pip", "install", *options, "--", *missing)

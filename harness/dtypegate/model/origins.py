"""The files and packages that a subject or a statement runs, as a worker found them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class CodeUnit:
    """A top-level package or module, or a part of a package that is installed somewhere else."""

    name: str
    #: The real path of its folder or file.
    place: str
    #: The distribution that installed it.
    package: str | None = None
    version: str | None = None
    #: The local folder that the distribution was built from.
    built_from: str | None = None
    #: It is or holds an extension module.
    is_native: bool = False
    #: The names of the units that it imports from.
    imports: Sequence[str] = ()

    @property
    def top(self) -> str:
        return self.name.partition(".")[0]


@dataclass(frozen=True, kw_only=True)
class CodeUse:
    """The code that one subject or statement uses directly, without the standard library."""

    #: The real file of each module that names or defines it, and the name of that module's unit.
    modules: Mapping[str, Sequence[str]]
    #: The units that it starts from.
    roots: Sequence[str]
    headers: Sequence[str] = ()


@dataclass(frozen=True)
class Trace:
    uses: Mapping[str, CodeUse]
    units: Mapping[str, CodeUnit]

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Trace:
        uses = {name: CodeUse(**each) for name, each in data["uses"].items()}
        return cls(uses, {name: CodeUnit(**each) for name, each in data["units"].items()})

    def reached(self, roots: Iterable[str]) -> dict[str, CodeUnit]:
        """These units, and all that they import in turn."""
        names = list(dict.fromkeys(roots))
        for name in names:
            names += [each for each in self.units[name].imports if each not in names]
        return {name: self.units[name] for name in names}

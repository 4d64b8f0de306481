"""An enum as Python or a header defines it: its members, and how a repro reads them."""

from __future__ import annotations

import contextlib
import functools
import shlex
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dtypegate.authoring import (
    EnumSubject,
    Finding,
    HeaderEnum,
    Member,
    Reference,
    SourceEnum,
    Status,
    Unresolved,
    listing,
    place_of,
)
from dtypegate_suites.enums.repros import value_source
from dtypegate_suites.enums.source import SourceSubject

_MOST_CONFIRMED = 50
_HOLDS = '''\
def holds(claim):
    """Whether the compiler, having read the header, finds the claim true."""
    command = shlex.split({command!r})
    source = f'{keyword}(!({{claim}}), "IT " "HOLDS");'.encode()
    run = subprocess.run({arguments}, input=source, capture_output=True)
    return b"IT HOLDS" in run.stderr

'''
_STUBS = """\
scratch = tempfile.TemporaryDirectory()
stubs = pathlib.Path(scratch.name, *"dddddddd")
stubs.mkdir(parents=True)
for name in {names!r}:  # not installed, so read as empty
    (stubs / name).parent.mkdir(parents=True, exist_ok=True)
    (stubs / name).touch()

"""
_WHILE_UNCHANGED = """\
import zlib
# What follows is written out from this file, and holds until the file changes.
if zlib.crc32(open({file!r}, "rb").read()) != {checksum}:
    raise SystemExit(print("The file has changed. Run the check again."))"""


class PythonDefinition:
    missing_includes: tuple[str, ...] = ()
    #: Its names and values are those that Python code sees.
    is_bound = True
    bound: HeaderEnum | None = None

    def __init__(self, enum: EnumSubject) -> None:
        self.name = self.label = enum.name
        #: An integer, else the member's own `value`, else None.
        self.values = {member.name: _value(member) for member in enum.members}
        self._enum = enum
        self._members = {member.name: member for member in enum.members}

    def has(self, name: str) -> str:
        """Source that is true while the enum has a member of that name."""
        enum = self._enum
        if enum.family == "protobuf":
            return f"({name!r} in {enum.expr}.keys())"
        if enum.family not in ("instances", "constants"):
            return f"({name!r} in {enum.expr}.__members__)"
        plain = (each.expr for each in enum.members if each.expr.endswith(f".{each.name}"))
        holder = next(plain, "").rpartition(".")[0] or enum.expr
        return f"hasattr({holder}, {name!r})"

    def value(self, name: str) -> str:
        return value_source(self._members[name].obj, self._members[name].expr)

    def equals(self, name: str, value: str) -> str:
        """Source that is true while the member's value is that of the source `value`."""
        return f"{value} == {self.value(name)}"

    def may_be_no_member(self, name: str) -> bool:
        return False

    def place(self, name: str = "") -> tuple[str, int] | None:
        return place_of(self._enum, name)

    def program(self, own: Definition, body: str) -> str:
        """A repro in which the subject and this enum can be read."""
        return own.reference.program(body, uses=[self.reference])

    @property
    def reference(self) -> Reference:
        return self._enum


class SourceDefinition:
    def __init__(self, enum: SourceEnum) -> None:
        self.name = enum.name
        self.label = f"{'the binding of ' * enum.is_binding}{enum.name} ({enum.location})"
        self.values = enum.values
        self.missing_includes = enum.native.missing_includes if enum.native else ()
        self.is_bound = enum.is_binding or not enum.native
        #: The enum behind a binding.
        self.bound = enum.native if enum.is_binding else None
        self._source = enum

    def has(self, name: str) -> str:
        return str(name in self.values)

    def value(self, name: str) -> str:
        return repr(self.values[name])

    def equals(self, name: str, value: str) -> str:
        return f"{value} == {self.value(name)}"

    def may_be_no_member(self, name: str) -> bool:
        """What a Python class assigns may turn out to be a method."""
        return self._source.is_python and isinstance(self.values[name], Unresolved)

    def place(self, name: str = "") -> tuple[str, int] | None:
        return self._source.places.get(name, (self._source.file, self._source.line))

    def program(self, own: Definition, body: str) -> str:
        return own.reference.program(body, uses=[self.reference])

    @property
    def reference(self) -> Reference:
        files = dict.fromkeys([self._source.file, *(at[0] for at in self._source.places.values())])
        prelude = tuple(while_unchanged(file) for file in files if Path(file).is_file())
        return Reference(name=self.name, obj=None, expr="", prelude=prelude)


class HeaderDefinition(SourceDefinition):
    """An enum in a header. Repros ask the compiler about it, if the compiler can see it."""

    def __init__(self, enum: HeaderEnum) -> None:
        super().__init__(SourceEnum.of(enum))
        self.name, self.label = enum.name, f"{enum.name} ({enum.location})"
        self.names, self.qualifier = enum.names, enum.qualifier
        self.values = enum.members
        self._enum = enum

    def has(self, name: str) -> str:
        if self._holds and name.isidentifier():
            return f"holds('sizeof({self._enum.qualifier}{name})')"
        return super().has(name)

    def equals(self, name: str, value: str) -> str:
        if self._holds:
            return f"holds('(__int128){self._enum.qualifier}{name} == %r' % ({value},))"
        return super().equals(name, value)

    def program(self, own: Definition, body: str) -> str:
        if not self._holds:
            return super().program(own, body)
        imports, source = self._holds
        return own.reference.program(source + body, imports=imports)

    @functools.cached_property
    def _holds(self) -> tuple[str, str] | None:
        """The simplest `holds` function that sees the enum. None if none can, as in a template."""
        enum = self._enum
        if not enum.command:
            return None
        sample = list(self.values.items())[:: 1 + len(self.values) // _MOST_CONFIRMED]
        claim = " && ".join(f"(__int128){enum.qualifier}{name} == {n}" for name, n in sample)
        ways = (
            (enum.file, ()),
            (enum.file, enum.missing_includes),
            (enum.header, enum.missing_includes),
        )
        sources = (
            holds_source(enum.command, [file], missing) for file, missing in dict.fromkeys(ways)
        )
        return next((source for source in sources if _confirms(source, claim)), None)


Definition = PythonDefinition | SourceDefinition


def definition_of(subject: EnumSubject) -> Definition:
    if isinstance(subject, SourceSubject):
        return SourceDefinition(subject.source)
    return PythonDefinition(subject)


def includes_not_found(names: Sequence[str]) -> Finding:
    return Finding(Status.PASS, f"includes not found, so read as empty: {listing(names)}")


def while_unchanged(file: str) -> str:
    """The start of a repro that embeds what was read from a file, and exits if the file changes."""
    return _WHILE_UNCHANGED.format(file=file, checksum=zlib.crc32(Path(file).read_bytes()))


def holds_source(
    command: tuple[str, ...], files: Sequence[str], missing: tuple[str, ...]
) -> tuple[str, str]:
    """The imports and the source of a repro's `holds`."""
    includes = [word for file in files for word in ("-include", file)]
    source = _HOLDS.format(
        command=shlex.join([*command, *includes, "-fsyntax-only", "-"]),
        keyword="_Static_assert" if command[command.index("-x") + 1] == "c" else "static_assert",
        arguments='[*command, "-idirafter", stubs]' if missing else "command",
    )
    if missing:
        return "pathlib, shlex, subprocess, tempfile", _STUBS.format(names=missing) + source
    return "shlex, subprocess", source


def _confirms(source: tuple[str, str], claim: str) -> bool:
    namespace: dict[str, Any] = {}
    exec("import {}\n{}".format(*source), namespace)
    with namespace.get("scratch", contextlib.nullcontext()):
        return bool(namespace["holds"](claim))


def _value(member: Member) -> Any:
    if member.value is not None:
        return member.value
    value = getattr(member.obj, "value", None)
    return value if isinstance(value, (str, bytes, float, tuple)) else None

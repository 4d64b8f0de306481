"""An enum as Python or a header defines it: its members, and how a repro reads them."""

from __future__ import annotations

import contextlib
import functools
import shlex
from typing import Any

from dtypegate.authoring import EnumSubject, HeaderEnum, Member
from dtypegate_suites.enums.repros import value_source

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


class PythonDefinition:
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

    def program(self, subject: EnumSubject, body: str) -> str:
        """A repro in which the subject and this enum can be read."""
        return subject.program(body, uses=[self._enum])


class HeaderDefinition:
    def __init__(self, enum: HeaderEnum) -> None:
        self.name = enum.name
        self.label = f"{enum.name} ({enum.location})"
        self.values = enum.members
        self._enum = enum

    def has(self, name: str) -> str:
        if self._holds and name.isidentifier():
            return f"holds('sizeof({self._enum.qualifier}{name})')"
        return str(name in self.values)

    def equals(self, name: str, value: str) -> str:
        if self._holds:
            return f"holds('(__int128){self._enum.qualifier}{name} == %r' % ({value},))"
        return f"{value} == {self.values[name]}"

    def program(self, subject: EnumSubject, body: str) -> str:
        if not self._holds:
            return subject.program(
                f"# The header's values are written out from {self.label!r}.\n{body}"
            )
        imports, source = self._holds
        return subject.program(source + body, imports=imports)

    @functools.cached_property
    def _holds(self) -> tuple[str, str] | None:
        """The shortest `holds` that sees the enum; none can see one in a template, say."""
        enum = self._enum
        sample = list(self.values.items())[:: 1 + len(self.values) // _MOST_CONFIRMED]
        claim = " && ".join(f"(__int128){enum.qualifier}{name} == {n}" for name, n in sample)
        ways = (
            (enum.file, ()),
            (enum.file, enum.missing_includes),
            (enum.header, enum.missing_includes),
        )
        sources = (
            _holds_source(enum.command, file, missing) for file, missing in dict.fromkeys(ways)
        )
        return next((source for source in sources if _confirms(source, claim)), None)


Definition = PythonDefinition | HeaderDefinition


def _holds_source(command: tuple[str, ...], file: str, missing: tuple[str, ...]) -> tuple[str, str]:
    """The imports and the source of a repro's `holds`."""
    source = _HOLDS.format(
        command=shlex.join([*command, "-include", file, "-fsyntax-only", "-"]),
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

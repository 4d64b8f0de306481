"""Loaded subjects. They hold live objects, so they exist only inside a worker.

Each object comes with `expr`, the source text that names it once the `prelude` has run. That is
what lets a check write a repro.
"""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dtypegate.model.spec import SubjectSpec

Family = Literal["standard", "flag", "pybind11", "registry", "instances", "constants", "protobuf"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Reference:
    """An object that a target names."""

    name: str
    obj: Any
    expr: str
    #: Lines of source that make `expr` valid.
    prelude: tuple[str, ...]

    def program(self, body: str, *, imports: str = "", uses: Sequence[Reference] = ()) -> str:
        """A complete program: `import {imports}`, the preludes of this and `uses`, then `body`."""
        head = [f"import {imports}"] if imports else []
        head += dict.fromkeys(line for each in (self, *uses) for line in each.prelude)
        return "\n".join(head) + "\n\n" + textwrap.dedent(body).strip("\n") + "\n"


@dataclass(frozen=True, eq=False, kw_only=True)
class Member:
    """One name of an enum. Compares by identity, so it is safe to use whatever `obj` does."""

    name: str
    obj: Any
    expr: str
    #: The integer behind the member, if it has one.
    value: int | None
    #: Equal for a member and its aliases, and found without calling the member's `__eq__`.
    identity: Hashable
    #: For a member made by a factory or an expression: a function that makes it again.
    make: Callable[[], Any] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class EnumSubject(Reference):
    """An enum-like type. For constants and protobuf enums, `obj` is whatever holds them."""

    spec: SubjectSpec
    family: Family
    #: In order of definition, aliases included.
    members: tuple[Member, ...]
    #: True where a module was scanned for it, false where the target names it.
    discovered: bool = False
    #: True if it was discovered or is made by calls, and its distribution does not depend on torch.
    #: Failures to trace or load it with torch are then only warnings.
    is_outside_torch: bool = False
    #: It was discovered in a package whose Python modules do not offer it to their users.
    is_internal: bool = False
    mirror: EnumSubject | None = None
    roundtrip: tuple[Reference, ...] = ()
    maps: tuple[Reference, ...] = ()

    @property
    def distinct(self) -> list[Member]:
        """The members without their aliases."""
        first: dict[Hashable, Member] = {}
        for member in self.members:
            first.setdefault(member.identity, member)
        return list(first.values())

    @property
    def members_expr(self) -> str:
        """Source for an iterable of all the members."""
        if self.family in ("instances", "constants", "protobuf") or self.spec.values:
            return f"[{', '.join(member.expr for member in self.members)}]"
        return f"{self.expr}.__members__.values()"

    @property
    def has_own_operators(self) -> bool:
        """Whether the library defines `==` or `hash` in Python, so members may differ."""
        types = {type(member.obj) for member in self.members}
        methods = (getattr(cls, name) for cls in types for name in ("__eq__", "__ne__", "__hash__"))
        return any(inspect.isfunction(each) and each.__module__ != "enum" for each in methods)


@dataclass(frozen=True, eq=False, kw_only=True)
class QuantizerSubject(Reference):
    """A quantize function, or a callable quantizer object."""

    spec: SubjectSpec
    family: Literal["function", "object"]
    dequantize: Reference | None = None


Subject = EnumSubject | QuantizerSubject

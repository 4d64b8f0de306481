"""The declarations that the scanner tells apart."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scope:
    """A namespace or a class; the name of an anonymous one is empty."""

    name: str
    is_class: bool = False
    is_inline: bool = False
    inherits: bool = False
    #: The words of a class template's parameter list; None for anything else.
    parameters: frozenset[str] | None = None


@dataclass(eq=False)
class CppDeclaration:
    scopes: tuple[Scope, ...]
    #: Indices of its first word, and of the one after its last.
    start: int
    end: int
    declares: set[str]
    #: The tokens that replace it in an excerpt of the header.
    words: list[str]


@dataclass(eq=False)
class EnumDeclaration(CppDeclaration):
    tag: str = ""
    scoped: bool = False
    #: Qualified names, the preferred one first.
    names: list[str] = field(default_factory=list)
    enumerators: list[str] = field(default_factory=list)
    #: The index of each enumerator's word.
    positions: list[int] = field(default_factory=list)
    #: The names in its underlying type and its initializers.
    uses: set[str] = field(default_factory=set)
    #: Macros around its name that no include defined, as -D would spell them.
    stray_macros: list[str] = field(default_factory=list)
    problem: str | None = None


def qualify(scopes: tuple[Scope, ...], name: str) -> str:
    return "::".join([*(scope.name for scope in scopes if scope.name), name])


def enclose(scopes: tuple[Scope, ...], code: str) -> str:
    """`code` inside one namespace for each scope."""
    heads = (f"{'inline ' if s.is_inline else ''}namespace {s.name} {{ " for s in scopes)
    return "".join(heads) + code + " }" * len(scopes)

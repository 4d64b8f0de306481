"""Cutting an enum, and the declarations it depends on, out of a header that does not compile.

Each class becomes a namespace. Names resolve as before, and anything that needs the real class,
such as its size, fails to compile instead of giving a wrong value.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from dtypegate.headers.declarations import CppDeclaration, EnumDeclaration, Scope, enclose
from dtypegate.headers.tokens import Tokens, is_name

# The standard types, which a header may have had from an include that is missing.
_PRELUDE = "".join(
    f"#include <{name}>\n"
    for name in ("stddef.h", "stdint.h", "cstddef", "cstdint", "limits", "type_traits")
)
_CUDA_SPECIFIERS = {"__host__", "__device__", "__forceinline__", "__inline__"}
_NEVER_MACROS = {"", "defined", "and", "or", "not", "xor", "bitand", "bitor", "compl", "not_eq"}


class Excerpts:
    def __init__(self, tokens: Tokens, declarations: list[CppDeclaration]) -> None:
        self._by_name: dict[str, list[CppDeclaration]] = defaultdict(list)
        self._directives: list[CppDeclaration] = []
        for declaration in declarations:
            if tokens.places[declaration.start].file in tokens.system_files:
                continue
            if declaration.words[:2] == ["using", "namespace"]:
                self._directives.append(declaration)
                continue
            for name in declaration.declares:
                self._by_name[name].append(declaration)

    def needs(self, enum: CppDeclaration) -> set[CppDeclaration]:
        """The enum and all that a name in it could refer to, so that shadowing is preserved."""
        needed: set[CppDeclaration] = {enum}
        pending: list[CppDeclaration] = [enum]
        while pending:
            user = pending.pop()
            uses = _uses(user)
            for other in self._candidates(user):
                classes = [scope for scope in other.scopes if scope.is_class]
                visible = all(scope in user.scopes or scope.name in uses for scope in classes)
                if visible and other not in needed:
                    needed.add(other)
                    pending.append(other)
        namespaces = {scope.name for found in needed - {enum} for scope in found.scopes}
        return needed | {
            directive
            for directive in self._directives
            if directive.start < enum.start and directive.words[-2] in namespaces
        }

    def obstacle(self, enum: EnumDeclaration) -> str | None:
        """Why a name could mean something else in the excerpt than in the header, if it could."""
        for user in self.needs(enum):
            for scope in user.scopes:
                if scope.parameters and _uses(user) & scope.parameters - {"int", "unsigned"}:
                    return f"it depends on the parameters of the template {scope.name}."
                if scope.inherits and any(
                    other.scopes and other.scopes[-1].is_class and other.scopes != user.scopes
                    for other in self._candidates(user)
                ):
                    return f"it may use a name that {scope.name} inherits."
        return None

    def _candidates(self, user: CppDeclaration) -> list[CppDeclaration]:
        named = (other for name in _uses(user) for other in self._by_name.get(name, ()))
        return [other for other in named if other.start < user.start]


def as_namespaces(scopes: tuple[Scope, ...]) -> tuple[Scope, ...]:
    return tuple(Scope(scope.name, is_inline=scope.is_inline) for scope in scopes)


def render(declarations: Iterable[CppDeclaration]) -> str:
    """C++ source that holds just these declarations."""
    declarations = sorted(declarations, key=lambda found: found.start)
    # Open every namespace first, as a `using namespace` may precede its kept declarations.
    lines = list(dict.fromkeys(enclose(found.scopes, "") for found in declarations))
    names: set[str] = set()
    for declaration in declarations:
        words = [word for word in declaration.words if word not in _CUDA_SPECIFIERS]
        names.update(filter(is_name, words), (scope.name for scope in declaration.scopes))
        lines.append(enclose(declaration.scopes, " ".join(words)))
    # This code is already preprocessed, so the prelude's macros must leave it alone.
    undefine = [f"#ifdef {name}\n#undef {name}\n#endif" for name in names - _NEVER_MACROS]
    return _PRELUDE + "\n".join([*undefine, *lines]) + "\n"


def _uses(declaration: CppDeclaration) -> set[str]:
    if isinstance(declaration, EnumDeclaration):
        return declaration.uses
    return set(filter(is_name, declaration.words))

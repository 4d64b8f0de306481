"""Finding enums, their scopes and their names in preprocessed code.

The scanner only names things; it never computes a value. It goes by brackets and a few keywords,
so code that it does not understand, or that does not compile, is stepped over.
"""

from __future__ import annotations

from itertools import pairwise

from dtypegate.headers.declarations import CppDeclaration, EnumDeclaration, Scope, qualify
from dtypegate.headers.tokens import Tokens, is_name

_ATTRIBUTES = {"__attribute__", "__attribute", "__declspec", "alignas", "_Alignas"}
_C_KEYS = {"enum", "struct", "union"}
_SPECIFIERS = {"typedef", "static", "const", "constexpr", "extern", "inline", "volatile", "export"}
_BUILT_IN = {"bool", "char", "short", "int", "long", "signed", "unsigned", "sizeof", "decltype"}
_MAX_DEPTH = 256


def scan(tokens: Tokens, *, cxx: bool) -> list[CppDeclaration]:
    """Every declaration at namespace or class scope, in order."""
    scanner = _Scanner(tokens, cxx)
    scanner.block(0, len(tokens.words), ())
    return scanner.found


class _Scanner:
    def __init__(self, tokens: Tokens, cxx: bool) -> None:
        self.tokens = tokens
        self.words = tokens.words
        self.cxx = cxx
        self.keys = _C_KEYS | {"class", "namespace"} if cxx else _C_KEYS
        self.found: list[CppDeclaration] = []
        self.enums: dict[str, EnumDeclaration] = {}

    def block(self, start: int, end: int, scopes: tuple[Scope, ...]) -> None:
        while start < end and len(scopes) < _MAX_DEPTH:
            start = self._declaration(start, end, scopes)

    def _declaration(self, start: int, end: int, scopes: tuple[Scope, ...]) -> int:
        """Record the declaration at `start`, and return where the next one begins."""
        words = self.words
        head: list[int] = []
        parameters = None
        at = start
        while (at := self._skip_attributes(at, end)) < end and words[at] != ";":
            word = words[at]
            if word == "template" and words[at + 1 : at + 2] == ["<"]:
                closed = self.tokens.after_angles(at + 1, end)
                parameters, at = frozenset(words[at:closed]), closed
                continue
            if word == ":" and words[at - 1] in ("public", "protected", "private"):
                return at + 1
            if word == "{":
                if (after := self._definition(head, at, end, scopes, parameters)) is not None:
                    return after
                after = self.tokens.after(at)
                if after >= end or is_name(words[after]) or words[after] in ("[", "~", "::"):
                    self._plain(start, after, [*head, at], scopes)  # A function's body.
                    return after
            head.append(at)
            at = self.tokens.after(at)
        self._plain(start, at + 1, head, scopes)
        return at + 1

    def _definition(
        self,
        head: list[int],
        brace: int,
        end: int,
        scopes: tuple[Scope, ...],
        parameters: frozenset[str] | None,
    ) -> int | None:
        """Record the namespace, class or enum that `brace` opens; None if it opens none."""
        text = [self.words[index] for index in head]
        close = self.tokens.partner[brace]
        if text[-2:-1] == ["extern"] and text[-1].startswith('"'):
            self.block(brace + 1, close, scopes)
            return close + 1
        key = next((i for i, word in enumerate(text) if word in self.keys), None)
        if key is None:
            return None
        if text[key] == "namespace":
            self.block(brace + 1, close, (*scopes, *_namespaces(text, key)))
            return close + 1
        scoped = self.cxx and text[key : key + 2] in (["enum", "class"], ["enum", "struct"])
        first = key + (2 if scoped else 1)
        colon = text.index(":", first) if ":" in text[first:] else len(text)
        title = _title(text[first:colon], is_enum=text[key] == "enum")
        if title is None:
            return None
        path, strays = title
        if any(qualify(scopes, stray) in self.enums for stray in strays if stray[0] != "_"):
            return None  # `enum Kind variable{...}`
        after, declarators = self._declarators(close + 1, end)
        typedefs = declarators if "typedef" in text[:key] else []
        if "using" in text[:key] and text[key - 1] == "=":
            typedefs = [text[key - 2]]
        scopes = (*scopes, *(Scope(name, is_class=True) for name in path[:-1]))
        if text[key] != "enum":
            name = path[-1] or next(iter(typedefs), "")
            if name:
                self.found.append(
                    CppDeclaration(scopes, brace, brace + 1, {name}, ["namespace", name, "{", "}"])
                )
            scope = Scope(name, is_class=True, inherits=colon < len(text), parameters=parameters)
            self.block(brace + 1, close, (*scopes, scope))
            return after
        enum = EnumDeclaration(scopes, head[key], close + 1, set(), [], path[-1], scoped)
        if "=" not in text[:key]:
            strays += _stray_macros([word for word in text[:key] if word not in _SPECIFIERS])
        enum.stray_macros = strays
        base = self.words[head[colon] : brace] if colon < len(text) else []
        self._enum(enum, base, brace, typedefs)
        return after

    def _enum(
        self, enum: EnumDeclaration, base: list[str], brace: int, typedefs: list[str]
    ) -> None:
        body = self._enumerators(enum, brace)
        enum.uses |= set(filter(is_name, base))
        own_names = [name for name in dict.fromkeys([*typedefs, enum.tag]) if name]
        enum.declares = {*own_names, *([] if enum.scoped else enum.enumerators)}
        keys = ["enum", "class"] if enum.scoped else ["enum"]
        enum.words = [*keys, enum.tag, *base, "{", *body, "}"]
        if typedefs:
            enum.words = ["typedef", *enum.words, *" , ".join(typedefs).split()]
        enum.words.append(";")
        for name in own_names:
            self._name(enum, enum.scopes, name)
        self.found.append(enum)

    def _enumerators(self, enum: EnumDeclaration, brace: int) -> list[str]:
        """Fill in the enumerators, and return the body without its attributes."""
        words, close = self.words, self.tokens.partner[brace]
        if close == len(words):
            enum.problem = "its closing brace is missing. Is the file cut short?"
            return []
        body: list[str] = []
        seen: set[str] = set()
        at = brace + 1
        while at < close:
            name, position = words[at], at
            start = at = self._skip_attributes(at + 1, close)
            if not is_name(name) or (at < close and words[at] not in ("=", ",")):
                enum.problem = (
                    f"`{name} {words[at]}` does not start an enumerator. If it is a macro, "
                    "define it with -D, or name the folder of its header with -I."
                )
                break
            while at < close and words[at] != ",":
                at = self._skip_template_arguments(at, close)
            enum.uses |= set(filter(is_name, words[start:at])) - seen
            enum.enumerators.append(name)
            enum.positions.append(position)
            seen.add(name)
            body += [name, *words[start:at], ","]
            at += 1
        return body

    def _plain(self, start: int, end: int, head: list[int], scopes: tuple[Scope, ...]) -> None:
        text = [self.words[index] for index in head]
        declares = set()
        in_initializer = False
        for word, following in pairwise([*text, ";"]):
            in_initializer = word == "=" or (in_initializer and word != ",")
            if not in_initializer and following in ("=", ";", ",", "(", "[", "{"):
                declares.add(word)
        declares -= _BUILT_IN | _SPECIFIERS
        self.found.append(CppDeclaration(scopes, start, end, declares, self.words[start:end]))
        if self.enums and text[:1] in (["using"], ["typedef"]):
            noise = ("enum", "const", "__device_builtin__")
            self._alias([word for word in text if word not in noise], scopes)

    def _alias(self, text: list[str], scopes: tuple[Scope, ...]) -> None:
        """Note `typedef a::B C`, `using C = a::B` or `using a::B` where a::B is an enum."""
        if text[0] == "typedef":
            name, target = text[-1], "".join(text[1:-1])
        elif text[2:3] == ["="]:
            name, target = text[1], "".join(text[3:])
        else:
            name, target = text[-1], "".join(text[1:])
        depths = [0] if target.startswith("::") else range(len(scopes), -1, -1)
        for depth in depths:
            if enum := self.enums.get(qualify(scopes[:depth], target.removeprefix("::"))):
                self._name(enum, scopes, name)
                return

    def _name(self, enum: EnumDeclaration, scopes: tuple[Scope, ...], name: str) -> None:
        for visible in (tuple(scope for scope in scopes if not scope.is_inline), scopes):
            qualified = qualify(visible, name)
            self.enums[qualified] = enum
            if qualified not in enum.names:
                enum.names.append(qualified)

    def _declarators(self, at: int, end: int) -> tuple[int, list[str]]:
        """The end of a definition, and the plain names between its brace and its semicolon."""
        groups: list[list[str]] = [[]]
        while (at := self._skip_attributes(at, end)) < end and self.words[at] != ";":
            if self.words[at] in self.keys:  # The semicolon was in a macro that is missing.
                return at, []
            if self.words[at] == ",":
                groups.append([])
            else:
                groups[-1].append(self.words[at])
            at = self.tokens.after(at)
        plain = [group for group in groups if group and all(map(is_name, group))]
        return at + 1, [_likeliest_name(group) for group in plain]

    def _skip_attributes(self, at: int, end: int) -> int:
        while at + 1 < end:
            if self.words[at] in _ATTRIBUTES:
                at = self.tokens.after(at + 1)
            elif self.words[at] == self.words[at + 1] == "[":
                at = self.tokens.after(at)
            else:
                break
        return at

    def _skip_template_arguments(self, at: int, end: int) -> int:
        """Step over one word, or over `<...>`, whose commas do not end an enumerator."""
        if self.words[at] == "<" and is_name(self.words[at - 1]):
            closed = self.tokens.after_angles(at, end)
            # In `A = B < 2, C = B > 2` the brackets are comparisons, and `=` gives that away.
            if "=" not in self.words[at:closed]:
                return closed
        return self.tokens.after(at)


def _namespaces(text: list[str], key: int) -> list[Scope]:
    """The scopes that `inline namespace a` or `namespace a::inline b` opens."""
    parts = [part.split() for part in " ".join(text[key + 1 :]).split("::")]
    if text[key - 1] == "inline":
        parts[-1].append("inline")
    return [
        Scope(next((word for word in part if word != "inline"), ""), is_inline="inline" in part)
        for part in parts
    ]


def _title(text: list[str], *, is_enum: bool) -> tuple[list[str], list[str]] | None:
    """Read what lies between a key such as `enum` and the brace, as (qualified name, macros).

    None means that this is no definition of a type, as in `enum Kind first(void) {`.
    """
    if not is_enum:
        text = text[: text.index("<")] if "<" in text else [w for w in text if w != "final"]
    if not all(is_name(word) or word in ("::", "(") for word in text):
        return None
    if "(" in text and not _looks_like_a_macro(text[text.index("(") - 1]):
        return None
    if "::" in text:
        return [left for left, right in pairwise(text) if right == "::"] + text[-1:], []
    names = [word for word, following in pairwise([*text, ""]) if "(" not in (word, following)]
    if "(" in text and names and text[0] == names[0] and text[1] != "(":
        return None
    name = _likeliest_name(names) if names else ""
    return [name], _stray_macros([word for word in text if word != name])


def _looks_like_a_macro(word: str) -> bool:
    return word.isupper() or word.startswith("__")


def _likeliest_name(words: list[str]) -> str:
    """The name among undefined macros, as in `enum __device_builtin__ cudaError`."""
    return min(reversed(words), key=lambda word: (word.startswith("__"), word.isupper()))


def _stray_macros(text: list[str]) -> list[str]:
    return [
        f"{word}(...)" if following == "(" else word
        for word, following in pairwise([*text, ""])
        if is_name(word) and word != "__extension__"
    ]

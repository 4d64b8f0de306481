"""The labels of a C++ function's or macro's `switch`, or of its chain of comparisons."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from dtypegate.headers.code import Code
from dtypegate.headers.model import HeaderError
from dtypegate.headers.preprocess import make_request, require_readable
from dtypegate.headers.tokens import Place, is_name
from dtypegate.model.file_target import CXX

_AFTER_PARAMETERS = {"const", "noexcept", "override", "final", "->", "::", "<", ">", "&", "*", "("}


@dataclass
class Switch:
    """One definition of a function, or a macro."""

    place: Place
    #: Each label as its words, such as ("DType", "::", "kByte").
    labels: list[tuple[str, ...]] = field(default_factory=list)
    #: Why it might have more labels than these.
    doubt: str | None = None


def read_switches(
    file: str,
    name: str,
    members: Collection[str],
    *,
    include_dirs: Sequence[str] = (),
    defines: Sequence[str] = (),
) -> list[Switch]:
    """One for the macro `name`, or for each overload of that function, that has any label.

    A `switch` inside the case of one of `members` is left out: it is about another operand.
    """
    require_readable(file, (CXX,))
    code = Code(make_request(file, include_dirs, defines))
    if expanded := code.expanding(lambda macro: macro.name == name):
        code = expanded
        first = next(at for at in range(len(code.words)) if code.macro_at(at))
        bodies = [(code.tokens.macros[name].place, first, len(code.words))]
    else:
        bodies = list(_functions(code, name.split("::")))
    if not bodies:
        raise HeaderError(
            f"{file} defines no macro or function named {name!r}. If it is under an #if or in "
            "another file, pass the -D or -I that it needs."
        )
    switches = []
    for place, start, end in bodies:
        switch = Switch(place, doubt=code.uncertainty(start, end))
        _add_cases(code, switch, start, end, members)
        if not any(label[-1] in members for label in switch.labels):
            switch.labels += _comparisons(code.words, start, end, members)
        switches += [switch] if switch.labels or switch.doubt else []
    return switches


def _functions(code: Code, path: list[str]) -> Iterator[tuple[Place, int, int]]:
    words = [*code.words, ";"]
    found = []
    for at, word in enumerate(code.words):
        if word != path[-1] or words[at + 1] != "(" or not code.is_own(at):
            continue
        brace = code.tokens.after(at + 1)
        while brace < len(code.words) and (
            words[brace] in _AFTER_PARAMETERS or is_name(words[brace])
        ):
            brace = code.tokens.after(brace)
        if brace < len(code.words) and words[brace] == "{":
            is_so_named = "".join(words[max(0, at + 2 - 2 * len(path)) : at + 1]) == "::".join(path)
            found.append((is_so_named, (code.place(at), brace, code.tokens.after(brace))))
    best = max((is_so_named for is_so_named, _ in found), default=False)
    return (body for is_so_named, body in found if is_so_named == best)


def _add_cases(code: Code, switch: Switch, at: int, end: int, members: Collection[str]) -> None:
    words, end = code.words, min(end, len(code.words))
    #: While before this index, we are in a member's case of an outer switch.
    handled_until, closes = 0, [end]
    while at < end:
        word = words[at]
        while at >= closes[-1]:
            closes.pop()
        if word == "switch" and (brace := code.tokens.after(at + 1)) < end:
            if at < handled_until:
                at = code.tokens.after(brace)
                continue
            closes.append(code.tokens.after(brace))
            _note_missing_macro(code, switch, brace + 1)
        elif word == "case" and ":" in words[at:end]:
            label = tuple(words[at + 1 : words.index(":", at)])
            while label[:1] == ("(",) and label[-1] == ")" and label.count("(") == 1:
                label = label[1:-1]
            switch.labels += [label] if label else []
            handled_until = closes[-1] if label and label[-1] in members else handled_until
        elif word == "default":
            handled_until = 0
        elif word in ("break", "return") and ";" in words[at:end]:
            after = words.index(";", at) + 1
            _note_missing_macro(
                code, switch, after + (words[after : after + 1] == ["}"]), closes[-1]
            )
        at += 1


def _note_missing_macro(code: Code, switch: Switch, at: int, end: int | None = None) -> None:
    """Note an unexpanded macro where only a label could be reached, since it may hold labels."""
    word = code.words[at] if at < min(len(code.words), end or len(code.words)) else ""
    if is_name(word) and word.isupper() and code.unit.missing:
        switch.doubt = switch.doubt or (
            f"{word} may be a macro that holds labels. Name the folder of its header with -I."
        )


def _comparisons(
    words: list[str], start: int, end: int, members: Collection[str]
) -> Iterator[tuple[str, ...]]:
    """The members in `x == DType::kByte` and `DType::kByte == x`."""
    for at in range(start, min(end, len(words) - 1)):
        if words[at] not in members:
            continue
        first = at
        while words[first - 1] == "::" and is_name(words[first - 2]):
            first -= 2
        before = first - 1 - (words[first - 1] == "::")
        after = at + 1
        if (words[before], words[after]) == ("(", ")"):
            before, after = before - 1, after + 1
        if "==" in (words[before], *words[after : after + 1]):
            yield tuple(words[first : at + 1])

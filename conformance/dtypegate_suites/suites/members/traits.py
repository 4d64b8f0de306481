"""Recording how an enum behaves: the results of common expressions for each member."""

from __future__ import annotations

import enum
import itertools
import operator
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from dtypegate.authoring import Context, EnumSubject, Member, Recording, integer_of, show
from dtypegate_suites.enums.member_table import Value, value_of

# Snapshots hold these, so they never change.
RAISES = "raises "
ITSELF = "the member"
EQUAL = "an equal object"
ALIAS = "its alias "

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_LONGEST_TEXT = 300
_PLACEHOLDER = re.compile(r"\{(name|value)\}")


def _text(text: str) -> str:
    return _ADDRESS.sub("", text)[:_LONGEST_TEXT]


def _which(found: Any, member: Member) -> str:
    if found is member.obj:
        return ITSELF
    if (
        type(found) is not type(member.obj)
        or integer_of(found) != member.value
        or found != member.obj
    ):
        return f"something else, {show(found)}"
    name = getattr(found, "name", None)
    return EQUAL if name == getattr(member.obj, "name", None) else f"{ALIAS}{name}"


def _by_value(cls: Any, member: Member) -> str:
    return _which(cls(member.obj.value if member.value is None else member.value), member)


#: Keyed by the expression that reports show, in which T is the type and m a member.
MEMBER_TRAITS: Mapping[str, Callable[[Any, Member], str]] = {
    "T.NAME": lambda cls, m: _which(getattr(cls, m.name), m),
    'T["NAME"]': lambda cls, m: _which(cls[m.name], m),
    "T(value)": _by_value,
    "m.name": lambda cls, m: _text(str(m.obj.name)),
    "m.value": lambda cls, m: show(m.obj.value),
    "str(m)": lambda cls, m: _text(str(m.obj)),
    'f"{m}"': lambda cls, m: _text(f"{m.obj}"),
    "repr(m)": lambda cls, m: _text(repr(m.obj)),
    "bool(m)": lambda cls, m: str(bool(m.obj)),
    "isinstance(m, int)": lambda cls, m: str(isinstance(m.obj, int)),
    "isinstance(m, str)": lambda cls, m: str(isinstance(m.obj, str)),
    "int(m)": lambda cls, m: str(int(m.obj)),
    "operator.index(m)": lambda cls, m: str(operator.index(m.obj)),
    "m == value": lambda cls, m: str(m.value is not None and bool(m.obj == m.value)),
    "m <= m": lambda cls, m: str(bool(m.obj <= m.obj)),
    "m | m": lambda cls, m: str(integer_of(m.obj | m.obj)),
    "m in {m}": lambda cls, m: str(m.obj in {m.obj}),
}


def _iterates(subject: EnumSubject) -> str:
    next(itertools.islice(subject.obj, 1), None)
    return "works"


TYPE_TRAITS: Mapping[str, Callable[[EnumSubject], str]] = {
    "list(T)": _iterates,
    "T.__members__": lambda subject: "works" if subject.obj.__members__ else "nothing",
}


def expand(form: str, name: str, value: Value) -> str:
    """Fill one member's name and value into a form that `_form` made."""
    return _PLACEHOLDER.sub(lambda found: name if found[1] == "name" else str(value), form)


def _form(outcome: str, member: Member) -> str:
    """Replace the member's name and value with placeholders, so that members share one form."""
    if outcome.startswith((RAISES, ITSELF, EQUAL)) or outcome in ("True", "False"):
        return outcome
    value = value_of(member)
    if isinstance(member.obj, enum.Enum) and isinstance(value, str):
        outcome = outcome.replace(show(member.obj.value), value)
    form = _replace_word(outcome, member.name, "{name}")
    form = form if value is None else _replace_word(form, str(value), "{value}")
    return form if expand(form, member.name, value) == outcome else outcome


def _replace_word(text: str, word: str, replacement: str) -> str:
    """Replace only the last occurrence, as in `<Kind.Kind: 1>`, and only a whole word."""
    before, found, after = text.rpartition(word) if word else ("", "", "")
    is_part = any(char.isalnum() or char == "_" for char in before[-1:] + after[:1])
    return before + replacement + after if found and not is_part else text


def _outcome(probe: Callable[..., str], *arguments: object) -> str:
    try:
        return probe(*arguments)
    except Exception as error:
        return f"{RAISES}{type(error).__name__}"


def _bases(subject: EnumSubject) -> list[str]:
    """The standard base classes that users test for. A library's own bases may change."""
    ancestors = type(subject.members[0].obj).__mro__
    standard = (cls for cls in ancestors if cls.__module__ in ("builtins", "enum"))
    return [
        f"{cls.__module__}.{cls.__name__}".removeprefix("builtins.")
        for cls in standard
        if cls.__name__ in ("IntEnum", "IntFlag", "StrEnum", "Flag", "Enum", "float", "tuple")
    ]


def _take(subject: EnumSubject, context: Context) -> dict[str, Any]:
    traits, exceptions = {}, {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for trait, of_type in TYPE_TRAITS.items():
            traits[trait] = _outcome(of_type, subject)
        for trait, probe in MEMBER_TRAITS.items():
            forms = {m.name: _form(_outcome(probe, subject.obj, m), m) for m in subject.members}
            usual = traits[trait] = Counter(forms.values()).most_common(1)[0][0]
            if unusual := {name: form for name, form in forms.items() if form != usual}:
                exceptions[trait] = unusual
    return {"bases": _bases(subject), "usually": traits, "except": exceptions}


BEHAVIOUR = Recording("behaviour", _take)

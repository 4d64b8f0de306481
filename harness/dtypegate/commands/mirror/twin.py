"""Generating a plain `IntEnum` copy of a foreign enum, and the config that keeps it in sync."""

from __future__ import annotations

import enum
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence

from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.model.target import is_identifier
from dtypegate.worker.originals import Original
from dtypegate.worker.subjects.pairing import bare_name


def twin_module(originals: Sequence[Original], source: SubjectSpec, module: str) -> str:
    """The source of `module`. `source` has the header and options that the enums were read with."""
    numbered = [each for each in originals if None not in each.members.values()]
    if not numbered:
        raise UsageError(
            f"the members of {source.target} are not integers, so there are no values for an "
            "IntEnum to mirror. Name an enum whose members have integer values."
        )
    classes: list[str] = []
    config: list[str] = []
    titles = {"enum"}
    for original in numbered:
        title = _unique(_class_name(original.name), titles)
        titles.add(title)
        names = _member_names(list(original.members), source.strip_prefix)
        classes.append(
            _class(title, {ours: original.members[theirs] for ours, theirs in names.items()})
        )
        config += ["", *_subject_table(f"{module}:{title}", original, names, source)]
    comment = ["To keep this file in sync, add to pyproject.toml:", *config]
    footer = "\n".join(f"# {line}".rstrip() for line in comment)
    return "\n\n\n".join(['"""Plain IntEnum twins."""\n\nimport enum', *classes, footer]) + "\n"


def _class(title: str, members: Mapping[str, int | None]) -> str:
    if all(map(_can_be_assigned, members)):
        lines = [f"    {name} = {value}" for name, value in members.items()] or ["    pass"]
        return "\n".join([f"class {title}(enum.IntEnum):", *lines])
    # A name such as None can be a member, but not in a class statement.
    rows = "".join(f"        ({name!r}, {value}),\n" for name, value in members.items())
    return f"{title} = enum.IntEnum(\n    {title!r},\n    [\n{rows}    ],\n    module=__name__,\n)"


def _can_be_assigned(name: str) -> bool:
    is_as_written = unicodedata.is_normalized("NFKC", name) and not name.startswith("__")
    return is_identifier(name) and is_as_written


def _class_name(name: str) -> str:
    name = re.sub(r"\W", "_", unicodedata.normalize("NFKC", name))
    return f"{name}_" if keyword.iskeyword(name) else name if name.isidentifier() else "Twin"


def _member_names(originals: Sequence[str], prefixes: Sequence[str]) -> dict[str, str]:
    """The original name for each name of the twin."""
    names: dict[str, str] = {}
    taken = set(originals)
    for original in originals:
        short = bare_name(original, prefixes) if prefixes else original
        short = f"{short}_" if keyword.iskeyword(short) and short != original else short
        name = short if short not in taken and _can_be_assigned(short) else original
        if not _is_allowed(name):
            name = _unique(f"X{name}", taken)
        names[name] = original
        taken.add(name)
    return names


def _is_allowed(name: str) -> bool:
    """Whether `enum` accepts the name: it reserves `mro` and some names with underscores."""
    if name.isalnum() and name != "mro":
        return True
    try:
        return name in enum.IntEnum("Probe", [(name, 0)]).__members__  # type: ignore[attr-defined]
    except Exception:
        return False


def _unique(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _subject_table(
    target: str, original: Original, names: Mapping[str, str], source: SubjectSpec
) -> Iterator[str]:
    yield "[[tool.dtypegate.subject]]"
    strings = {
        "target": target,
        "mirror": original.target,
        "header": "".join(source.header),
        "enum": source.enum,
    }
    yield from (f"{key} = {_quoted(text)}" for key, text in strings.items() if text)
    lists = {
        "include": source.include,
        "define": source.define,
        "strip_prefix": source.strip_prefix,
    }
    yield from (
        f"{key} = [{', '.join(map(_quoted, texts))}]" for key, texts in lists.items() if texts
    )
    renames = [
        f"{_quoted(ours)} = {_quoted(theirs)}"
        for ours, theirs in names.items()
        if bare_name(ours, source.strip_prefix) != bare_name(theirs, source.strip_prefix)
    ]
    if renames:
        yield f"rename = {{ {', '.join(renames)} }}"


def _quoted(text: str) -> str:
    """A TOML string that stays on one line of a Python comment."""
    safe = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(safe)}"'

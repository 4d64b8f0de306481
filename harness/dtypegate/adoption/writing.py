"""Adding to `[tool.dtypegate]` while every byte that the file already has stays as it is."""

from __future__ import annotations

import codecs
import copy
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT

from dtypegate.errors import UsageError
from dtypegate.files import write_atomically

#: For keys of `[tool.dtypegate]`, what to append to the list that each holds.
Additions = Mapping[str, list[Any]]

_TABLE_LISTS = ("subject", "waiver")
_LONGEST_LINE = 100
# Named by byte order, so that the mark survives as a character. UTF-32's starts with UTF-16's.
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_MARK = codecs.BOM_UTF8.decode()


def add_to_config(file: Path, additions: Additions) -> None:
    """Create or extend the file. An edit is kept only if it means the old file plus `additions`."""
    additions = {key: values for key, values in additions.items() if values}
    if not additions:
        return
    data = file.read_bytes() if file.exists() else b""
    encoding = next((e for e in _WIDE_ENCODINGS if data.startswith(_MARK.encode(e))), "utf-8")
    whole = data.decode(encoding, "surrogateescape")
    text = whole.removeprefix(_MARK)
    for edit in (_appended, _inserted):
        if (edited := _verified(edit, text, additions)) is not None:
            mark = whole[: len(whole) - len(text)]
            write_atomically(file, (mark + edited).encode(encoding, "surrogateescape"))
            return
    raise UsageError(
        f"cannot add to {file} without rewriting its [tool.dtypegate], so it is unchanged. "
        f"Merge this in by hand:\n\n{_appended('', additions)}"
    )


def _verified(edit: Callable[[str, Additions], str], text: str, additions: Additions) -> str | None:
    with suppress(TOMLKitError, ValueError, TypeError, AttributeError):
        expected = tomllib.loads(text, parse_float=str)  # as text, since NaN equals nothing
        own = expected.setdefault("tool", {}).setdefault("dtypegate", {})
        for key, values in additions.items():
            own[key] = _as_list(own.get(key, [])) + values
        edited = edit(text, additions)
        remaining = iter(edited)
        only_adds = all(character in remaining for character in text)
        if only_adds and tomllib.loads(edited, parse_float=str) == expected:
            return edited
    return None


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _appended(text: str, additions: Additions) -> str:
    """New tables at the end of the file."""
    plain = {key: values for key, values in additions.items() if key not in _TABLE_LISTS}
    is_new = "dtypegate" not in tomllib.loads(text).get("tool", {})
    blocks = [f"[tool.dtypegate]\n{_pairs(plain)}"] if plain or is_new else []
    blocks += [
        f"[[tool.dtypegate.{key}]]\n{_pairs(table)}"
        for key in _TABLE_LISTS
        for table in additions.get(key, ())
    ]
    ending = text.replace("\r\n", "\n")[-2:]
    gap = "" if ending in ("", "\n\n") else "\n" if ending.endswith("\n") else "\n\n"
    return text + (gap + "\n".join(blocks)).replace("\n", _line_end(text))


def _inserted(text: str, additions: Additions) -> str:
    """For what no table at the end can extend: plain keys, and inline tables and arrays."""
    document = tomlkit.parse(text)
    own: Any = document.setdefault("tool", {}).setdefault("dtypegate", {})
    for key, values in additions.items():
        if key in own and not isinstance(own[key], list):
            own[key] = [copy.copy(own[key])]
        if key not in own:
            own[key] = tomlkit.array()
        for value in values:
            is_inline = isinstance(value, dict) and not isinstance(own[key], AoT)
            own[key].append(_inline(value) if is_inline else value)
    edited = document.as_string()
    if "\n" in text.replace("\r\n", ""):
        return edited
    return edited.replace("\r\n", "\n").replace("\n", _line_end(text))


def _inline(table: Mapping[str, Any]) -> Any:
    inline = tomlkit.inline_table()
    inline.update(table)
    return inline


def _pairs(table: Mapping[str, Any]) -> str:
    lines = []
    for key, value in table.items():
        item = tomlkit.item(value)
        if isinstance(value, list) and len(f"{key} = {item.as_string()}") > _LONGEST_LINE:
            item.multiline(True)
        lines.append(f"{key} = {item.as_string()}\n")
    return "".join(lines)


def _line_end(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"

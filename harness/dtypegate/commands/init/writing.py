"""Adding to `[tool.dtypegate]` without changing any byte that is already in the file."""

from __future__ import annotations

import codecs
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from dtypegate.files import write_atomically
from dtypegate.model.errors import UsageError

#: For keys of `[tool.dtypegate]`, what to append to the list that each holds.
Additions = Mapping[str, list[Any]]

_Edit = Callable[[str, str, list[Any]], str]

_LONGEST_LINE = 100
# With an explicit byte order, decoding keeps the byte-order mark. UTF-32 comes first, because its
# mark starts with UTF-16's.
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_MARK = codecs.BOM_UTF8.decode()


def add_to_config(file: Path, additions: Additions) -> None:
    """Create or extend the file. An edit must parse as the old content plus `additions`."""
    data = file.read_bytes() if file.exists() else b""
    encoding = next((e for e in _WIDE_ENCODINGS if data.startswith(_MARK.encode(e))), "utf-8")
    original = data.decode(encoding, "surrogateescape")
    mark = _MARK if original.startswith(_MARK) else ""
    text = original.removeprefix(mark)
    for key, values in additions.items():
        if values:
            edits = (_verified(edit, text, key, values) for edit in (_appended, _inserted))
            if not (text := next(filter(None, edits), "")):
                raise UsageError(
                    f"cannot extend `{key}` in {file} without rewriting it, so the file is "
                    f"unchanged. Merge this in by hand:\n\n{_appended('', key, values)}"
                )
    if mark + text != original:
        write_atomically(file, (mark + text).encode(encoding, "surrogateescape"))


def _verified(edit: _Edit, text: str, key: str, values: list[Any]) -> str | None:
    """The edited text, unless the edit fails or does more than it should."""
    with suppress(TOMLKitError, ValueError, TypeError, AttributeError):
        expected = tomllib.loads(text, parse_float=str)  # as text, since NaN equals nothing
        own = expected.setdefault("tool", {}).setdefault("dtypegate", {})
        own[key] = _as_list(own.get(key, [])) + values
        edited = edit(text, key, values)
        remaining = iter(edited)
        only_adds = all(character in remaining for character in text)
        if only_adds and tomllib.loads(edited, parse_float=str) == expected:
            return edited
    return None


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _appended(text: str, key: str, values: list[Any]) -> str:
    """New tables at the end of the file."""
    if isinstance(values[0], dict):
        is_new = "dtypegate" not in tomllib.loads(text).get("tool", {})
        blocks = ["[tool.dtypegate]\n"] if is_new else []
        blocks += [f"[[tool.dtypegate.{key}]]\n{_pairs(table)}" for table in values]
    else:
        blocks = [f"[tool.dtypegate]\n{_pairs({key: values})}"]
    ending = text.replace("\r\n", "\n")[-2:]
    gap = "" if ending in ("", "\n\n") else "\n" if ending.endswith("\n") else "\n\n"
    return text + (gap + "\n".join(blocks)).replace("\n", _line_end(text))


def _inserted(text: str, key: str, values: list[Any]) -> str:
    """Insert with tomlkit where appending cannot work: plain keys, inline tables and arrays."""
    document = tomlkit.parse(text)
    own: Any = document.setdefault("tool", {}).setdefault("dtypegate", {})
    items = [_inline(value) if isinstance(value, dict) else value for value in values]
    if isinstance(own.get(key), list):
        own[key].extend(items)
    else:
        array = tomlkit.array()
        array.extend([own[key], *items] if key in own else items)
        own[key] = array
    edited = document.as_string()
    has_mixed_line_ends = "\n" in text.replace("\r\n", "")
    if has_mixed_line_ends:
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

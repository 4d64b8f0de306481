"""Reading files as people save them, and replacing files without ever leaving half of one."""

from __future__ import annotations

import codecs
import os
import shutil
from pathlib import Path

from dtypegate.errors import UsageError
from dtypegate.limits import MIB

# UTF-32's little-endian mark starts with UTF-16's, so it goes first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, what: str, limit: int) -> str:
    """The file's text with `\\n` line ends and no byte-order mark.

    Bytes that are not UTF-8 become lone surrogates, so a comment in a legacy encoding does no harm.
    """
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise UsageError(f"the {what} {path} is larger than the limit of {limit // MIB} MiB.")
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            text = data.decode(encoding, "replace")
            break
    else:
        text = data.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def require_writable(path: Path) -> None:
    """Refuse an output path before any time is spent on what would go into it."""
    folder = path.resolve().parent
    if path.is_dir():
        problem = "it is a folder"
    elif not folder.is_dir() and not path.exists():
        problem = f"the folder {folder} does not exist"
    elif not os.access(path if path.exists() else folder, os.W_OK):
        problem = "permission denied"
    else:
        return
    raise UsageError(f"cannot write {path}: {problem}. Name another file.")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace the file in one step, keeping its mode and any link that points to it."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}. Name another file.") from None


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

"""Reading text in any common encoding, and writing files atomically."""

from __future__ import annotations

import codecs
import errno
import os
import shutil
import stat
from pathlib import Path

from dtypegate.model.errors import UsageError
from dtypegate.model.limits import MIB
from dtypegate.worker import reads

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
        reads.note(path)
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
    try:
        problem = _obstacle(path)
    except OSError as error:
        problem = error.strerror
    if problem:
        raise UsageError(f"cannot write {path}: {problem}. Name another file.")


def try_writing_in(folder: Path) -> None:
    """Raise `OSError` unless a file can be written there. Permission bits alone do not tell."""
    draft = _draft_in(folder)
    with draft.open("xb", buffering=0) as file:
        draft.unlink()
        file.write(b"\n")  # a full disk still takes an empty file


def _obstacle(path: Path) -> str | None:
    """Why the path cannot be written, or None.

    It is never opened, because closing a named pipe would give its reader end-of-file.
    """
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        if not (folder := path.resolve().parent).is_dir():
            return f"the folder {folder} does not exist"
    else:
        if stat.S_ISDIR(mode):
            return "it is a folder"
        if stat.S_ISSOCK(mode):
            return "it is a socket"
        if not os.access(path, os.W_OK):
            return "permission denied"
        if not stat.S_ISREG(mode):
            return None
    folder = path.resolve().parent
    try:
        try_writing_in(folder)
    except OSError as error:
        return f"no file can be made in {folder} ({error.strerror})"
    return None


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
    draft = _draft_in(path.parent)
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        try:
            draft.replace(path)
        except OSError as error:
            # A mounted file, or another user's in a sticky folder, can be written but not replaced.
            if error.errno not in (errno.EBUSY, errno.EPERM):
                raise
            path.write_bytes(data)
    finally:
        draft.unlink(missing_ok=True)


def _draft_in(folder: Path) -> Path:
    return folder / f".dtypegate.{os.urandom(8).hex()}.tmp"

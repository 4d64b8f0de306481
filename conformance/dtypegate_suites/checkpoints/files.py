"""A checkpoint's files: the index, each shard's header, and what is wrong with them."""

from __future__ import annotations

import json
import math
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open

from dtypegate.authoring import Status, UsageError, count, listing, read_text, report_progress
from dtypegate_suites.checkpoints.faults import Fault

#: The limit of the safetensors format itself.
HEADER_BYTES = 100_000_000
JSON_BYTES = 128 * 2**20
TENSORS = 500_000

_INDEX = ".safetensors.index.json"
_SHARD = re.compile(r"(.*-)(\d{1,6})(-of-(\d{1,6})\.safetensors)")
_LFS_POINTER = b"version https://git-lfs"
# Copies of the same weights for other loaders, and adapters.
_NOT_THE_MODEL = ("consolidated", "adapter_model")


class Tensor(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    file: str
    #: Where its bytes start in the file, and how many they are.
    start: int
    size: int

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


class _Unreadable(Exception):
    """A shard cannot be read. The arguments are a cause, and text to follow the file's name."""


@dataclass
class Files:
    folder: Path
    #: The target is one file, which need not hold a whole model.
    is_single: bool
    tensors: dict[str, Tensor] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    #: The names of the files that were read, and of those that could not be.
    read: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    #: The tensors that the index places in files that were not read.
    elsewhere: set[str] = field(default_factory=set)

    @property
    def is_whole(self) -> bool:
        return not (self.is_single or self.unread)

    def why_unread(self) -> str | None:
        """Why the first unreadable file could not be read, if there is one."""
        texts = (fault.text for fault in self.faults)
        return next((text for text in texts if text.startswith(tuple(self.unread[:1]))), None)


def read_json(path: Path, what: str) -> dict[str, Any]:
    """A JSON file's object. Empty if there is no such file."""
    if not os.path.lexists(path):
        return {}
    if not path.is_file():
        raise UsageError(f"the {what} {path} is not a file.")
    text = read_text(path, what, JSON_BYTES)
    if text.startswith(_LFS_POINTER.decode()):
        raise UsageError(f"the {what} {path} is a Git LFS pointer. Run `git lfs pull`.")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the {what} {path} is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise UsageError(f"the {what} {path} must hold a JSON object.")
    return document


def open_files(path: Path) -> Files:
    if not os.path.lexists(path):
        raise UsageError(f"{path} does not exist. Name a folder or a .safetensors file.")
    if not path.is_dir() and not path.name.endswith((".safetensors", _INDEX)):
        raise UsageError(
            f"{path} is not a .safetensors file. No other kind is read, and nothing is unpickled."
        )
    files = Files(path if path.is_dir() else path.parent, path.suffix == ".safetensors")
    files.is_single &= not path.is_dir()
    present = sorted(each.name for each in files.folder.glob("*.safetensors"))
    present = [name for name in present if not name.startswith(".")]
    present = [name for name in present if not name.startswith(_NOT_THE_MODEL)] or present
    index = path if path.name.endswith(_INDEX) else _find_index(files.folder)
    places = _read_index(index) if index else {}
    if files.is_single:
        names, places = [path.name], places if path.name in places.values() else {}
    elif index:
        names = sorted(set(places.values()))
        files.faults += _left_over(present, names, index)
    else:
        names = _without_index(files, present)
    _read_shards(files, names, places)
    read = set(files.read)
    files.elsewhere = {name for name, file in places.items() if file not in read}
    if index and places:
        files.faults += _against_index(files, places, index)
    return files


def _find_index(folder: Path) -> Path | None:
    found = sorted(folder.glob(f"[!.]*{_INDEX}"), key=lambda p: (p.name != f"model{_INDEX}", p))
    return found[0] if found else None


def _read_index(index: Path) -> dict[str, str]:
    places = read_json(index, "index").get("weight_map")
    if not (places and isinstance(places, dict)) or {*map(type, places.values())} != {str}:
        raise UsageError(f"the index {index} needs a `weight_map` from tensors to file names.")
    _require_few(len(places), index)
    spelt = {file: str(PurePosixPath(file)) for file in set(places.values())}
    return {name: spelt[file] for name, file in places.items()}


def _require_few(tensors: int, path: Path) -> None:
    if tensors > TENSORS:
        raise UsageError(f"with {path}, the checkpoint passes the limit of {TENSORS:,} tensors.")


def _left_over(present: list[str], names: list[str], index: Path) -> list[Fault]:
    if not (others := sorted(set(present) - set(names))):
        return []
    text = f"{index.name} does not list {listing(others)}, so that was not checked"
    return [Fault("unlisted-file", [], f"{text}; some loaders read it all the same", Status.WARN)]


def _without_index(files: Files, present: list[str]) -> list[str]:
    """The shards that exist, plus those that their numbering implies."""
    if not present:
        inner = sorted({each.parent.name for each in files.folder.glob("*/*.safetensors")})
        step = "No other kind is read. To check Python code, name it as you would import it."
        step = f"Name one of its folders: {listing(inner)}." if inner else step
        raise UsageError(f"{files.folder} holds no .safetensors file. {step}")
    shard = next(filter(None, map(_SHARD.fullmatch, present)), None)
    if not shard or int(shard[4]) < 2:
        return present
    text = f"{shard[0]} is one of several shards, but there is no index, {shard[1][:-1]}{_INDEX}"
    files.faults.append(Fault("no-index", [], text))
    numbers = range(1, int(shard[4]) + 1) if int(shard[2]) else ()
    return sorted({*present, *(f"{shard[1]}{n:0{len(shard[2])}}{shard[3]}" for n in numbers)})


def _read_shards(files: Files, names: list[str], places: dict[str, str]) -> None:
    unreadable: dict[str, dict[str, str]] = {}
    for done, name in enumerate(names):
        report_progress(done, len(names), "reading headers")
        try:
            tensors, metadata = _read_header(files.folder, name)
        except _Unreadable as error:
            unreadable.setdefault(error.args[0], {})[name] = error.args[1]
            files.unread.append(name)
            continue
        files.read.append(name)
        files.metadata.update(metadata)
        for tensor in tensors:
            if first := files.tensors.get(tensor.name):
                text = f"{tensor.name} is in both {Path(first.file).name} and {name}"
                files.faults.append(Fault("duplicate", [tensor.name], text))
            files.tensors[tensor.name] = tensor
        _require_few(len(files.tensors), files.folder / name)
    for cause, texts in unreadable.items():
        first_name, *others = texts
        text = f"{first_name} {texts[first_name]}"
        text += f"; likewise {listing(others, most=12)}" if others else ""
        # These two are problems with the download or the disk, not with the checkpoint.
        status = Status.ERROR if cause in ("lfs-pointer", "unreadable") else Status.FAIL
        lost = [name for name, file in places.items() if file in texts]
        files.faults.append(Fault(cause, lost, text, status))


def _read_header(folder: Path, name: str) -> tuple[list[Tensor], dict[str, str]]:
    # Check the name, not the resolved path: the Hub's cache consists of links that leave the
    # folder.
    if name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise _Unreadable("outside", "is in the index, but lies outside the folder: not opened")
    if not os.path.isfile(path := folder / name):  # noqa: PTH113
        raise _Unreadable("missing-file", "is missing")
    try:
        header, start = _parse_header(path)
        metadata = header.pop("__metadata__", None) or {}
        _require_few(len(header), path)
        file = str(path)
        tensors = [
            Tensor(key, sys.intern(each["dtype"]), tuple(each["shape"]), file, start + a, b - a)
            for key, each in header.items()
            for a, b in [each["data_offsets"]]
        ]
        end, size = max((t.start + t.size for t in tensors), default=start), path.stat().st_size
        if end > size:
            raise _Unreadable(
                "truncated",
                f"is truncated, or its header is wrong: it has {count(size, 'byte')}, and its "
                f"header places tensors up to byte {end:,}",
            )
        with safe_open(path, "numpy"):  # this checks sizes against shapes, gaps and overlaps
            return tensors, metadata
    except OSError as error:
        raise _Unreadable("unreadable", f"cannot be read: {error.strerror or error}") from None
    except SafetensorError as error:
        reason = str(error).removeprefix("Error while deserializing header: ")
        raise _Unreadable("bad-header", f"has a header that does not fit: {reason}") from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise _Unreadable(
            "bad-header", "has a header that is not a JSON table of tensors"
        ) from None


def _parse_header(path: Path) -> tuple[Any, int]:
    with path.open("rb") as file:
        opening, size = file.read(len(_LFS_POINTER)), path.stat().st_size
        if opening == _LFS_POINTER:
            raise _Unreadable("lfs-pointer", "is a Git LFS pointer: run `git lfs pull`")
        length = int.from_bytes(opening[:8], "little")
        if length > HEADER_BYTES and size >= 8:
            raise _Unreadable(
                "bad-header",
                f"claims a header of {length:,} bytes, over the limit of {HEADER_BYTES:,}: "
                "it is damaged, or not a safetensors file",
            )
        if 8 + length > size:
            raise _Unreadable(
                "truncated", f"is truncated: it ends within its header, at {count(size, 'byte')}"
            )
        file.seek(8)
        return json.loads(file.read(length)), 8 + length


def _against_index(files: Files, places: dict[str, str], index: Path) -> list[Fault]:
    faults, paths = [], {name: str(files.folder / name) for name in files.read}
    for name, file in places.items():
        tensor = files.tensors.get(name)
        if file in paths and not (tensor and tensor.file == paths[file]):
            where = f"it is in {Path(tensor.file).name}" if tensor else "no file holds it"
            text = f"{index.name} places {name} in {file}, but {where}"
            repro = paths[file], f"assert {name!r} in header"
            faults.append(Fault("not-in-shard", [name], text, repro=repro))
    for name, tensor in files.tensors.items():
        if name not in places:
            text = f"{Path(tensor.file).name} holds {name}, which {index.name} does not list"
            faults.append(Fault("not-in-index", [name], text))
    return faults

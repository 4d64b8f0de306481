"""Turns a variant into a cubin, through a cache on disk."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
import hashlib
import json
import os
import uuid
from importlib import resources
from pathlib import Path

from refquant.backends.cuda import nvrtc
from refquant.backends.gpu.variant import Variant

# Scales must match the torch backend bit for bit: no FMA, exact division, subnormals kept.
OPTIONS = ("--std=c++17", "--fmad=false", "--prec-div=true", "--ftz=false")
# An entry is the SHA-256 of a cubin and then the cubin. The folder's name versions that format.
CACHE_FOLDER = "cubin-v1"
_DIGEST_BYTES = 32


def sources(variant: Variant) -> dict[str, str]:
    """Every file of a compilation, by name."""
    return _kernel_files() | {"variant.cuh": _declaration("V", dataclasses.asdict(variant))}


def shared_bytes(variant: Variant) -> int:
    """The shared memory that a launch must give: a tile, if it is to be transposed."""
    element_bytes = 4 if variant.wide == "float32" else 2
    return variant.tile_rows * variant.tile_cols * element_bytes if variant.columnwise else 0


def cubin(variant: Variant, architecture: int) -> bytes:
    name, files = f"{variant.entry}.cu", sources(variant)
    options = (*OPTIONS, f"--gpu-architecture=sm_{architecture}")
    key = json.dumps([name, files, options, nvrtc.version()], sort_keys=True)
    entry = cache_folder() / hashlib.sha256(key.encode()).hexdigest()
    if (cached := _read(entry)) is not None:
        return cached
    compiled = nvrtc.compile_cubin(name, files, options)
    _publish(entry, compiled)
    return compiled


def cache_folder() -> Path:
    if chosen := os.environ.get("REFQUANT_CACHE_DIR"):
        return Path(chosen, CACHE_FOLDER)
    # Unlike Path.home(), this does not raise for a user who has no home.
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(root, "refquant", CACHE_FOLDER)


def _read(entry: Path) -> bytes | None:
    """A cached cubin, or None if it is missing or damaged. The driver does not validate cubins."""
    try:
        content = entry.read_bytes()
    except OSError:
        return None
    digest, compiled = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return compiled if hashlib.sha256(compiled).digest() == digest else None


def _publish(entry: Path, compiled: bytes) -> None:
    """Write an entry atomically. Errors are ignored: the next process just compiles again."""
    draft = entry.with_suffix(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        try:
            entry.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(compiled).digest() + compiled)
            draft.replace(entry)
        finally:
            draft.unlink(missing_ok=True)


@functools.cache
def _kernel_files() -> dict[str, str]:
    folder = resources.files("refquant.backends.cuda") / "kernels"
    files = (file for file in folder.iterdir() if file.name.endswith((".cu", ".cuh")))
    return {file.name: file.read_text(encoding="utf-8") for file in files}


def _declaration(name: str, value: object) -> str:
    """The C++ for a constant, or for a struct of constants. A string names a member of an enum."""
    if isinstance(value, dict):
        return f"struct {name} {{\n{''.join(_declaration(*item) for item in value.items())}}};\n"
    if isinstance(value, str):
        literal = f"{name.title().replace('_', '')}::{value}"
    elif isinstance(value, float):
        literal = f"{ctypes.c_float(value).value.hex()}f"
    else:
        literal = str(value).lower()
    return f"static constexpr auto {name} = {literal};\n"

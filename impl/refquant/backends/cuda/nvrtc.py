"""NVRTC through ctypes. CUDA builds of torch bring the library, so nothing more is installed."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch


class NvrtcError(RuntimeError):
    """NVRTC is missing, or a call to it failed."""


def _candidates() -> Iterator[str]:
    """Where the library may be. torch's CUDA version comes first, as the driver must support it."""
    for major in [torch.version.cuda.split(".")[0]] if torch.version.cuda else ["13", "12"]:
        name = f"libnvrtc.so.{major}"
        wheels = importlib.util.find_spec("nvidia")
        for folder in (wheels.submodule_search_locations or ()) if wheels else ():
            yield from map(str, sorted(Path(folder).glob(f"*/lib/{name}")))
        yield name


@functools.cache
def _library() -> ctypes.CDLL:
    for candidate in _candidates():
        try:
            library = ctypes.CDLL(candidate)
            # NVRTC opens its built-ins by name, and would not look in a wheel's folder.
            if Path(candidate).is_absolute():
                for builtins in Path(candidate).parent.glob("libnvrtc-builtins.so.*"):
                    ctypes.CDLL(str(builtins))
        except OSError:
            continue
        library.nvrtcGetErrorString.restype = ctypes.c_char_p
        return library
    raise NvrtcError("NVRTC was not found; install nvidia-cuda-nvrtc for torch's CUDA version")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise NvrtcError(f"{name} failed with {_library().nvrtcGetErrorString(status).decode()}")


@functools.cache
def version() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


@functools.cache
def unusable_reason(architecture: int) -> str | None:
    """Why nothing can be compiled for an architecture, or None."""
    try:
        count = ctypes.c_int()
        _call("nvrtcGetNumSupportedArchs", ctypes.byref(count))
        supported = (ctypes.c_int * count.value)()
        _call("nvrtcGetSupportedArchs", supported)
    except NvrtcError as error:
        return str(error)
    if architecture not in list(supported):
        return "NVRTC {}.{} does not know the architecture sm_{}".format(*version(), architecture)
    return None


def compile_cubin(name: str, sources: Mapping[str, str], options: Sequence[str]) -> bytes:
    """Compile `sources[name]`, which may include the other sources."""

    def strings(texts: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
        return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        _call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        _call(f"nvrtcGet{what}", program, buffer)
        return buffer.raw

    program = ctypes.c_void_p()
    headers = [header for header in sources if header != name]
    _call(
        "nvrtcCreateProgram",
        ctypes.byref(program),
        sources[name].encode(),
        name.encode(),
        len(headers),
        strings([sources[header] for header in headers]),
        strings(headers),
    )
    try:
        _call("nvrtcCompileProgram", program, len(options), strings(options))
        return fetch("CUBIN")
    except NvrtcError as error:
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        raise NvrtcError(f"cannot compile {name}: {error}\n{log}") from None
    finally:
        _call("nvrtcDestroyProgram", ctypes.byref(program))
